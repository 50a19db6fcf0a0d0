"""Shared parameters are written out in each docstring, and must read the same."""

import inspect
import re

import pytest

import sdsel
from tests.helpers import SEARCHES

SHARED = [
    "estimator",
    "cv",
    "scoring",
    "criterion",
    "parsimony",
    "fixed",
    "feature_groups",
    "engine",
    "max_time",
    "random_state",
    "n_jobs",
    "verbose",
]
#: Where a class means something else by a parameter. Elsewhere it may add sentences.
DIFFERENT = {
    sdsel.RankingSelector: {"cv", "n_jobs", "parsimony"},
    sdsel.PCACV: {"estimator", "cv", "parsimony"},
}
CLASSES = [*SEARCHES, *DIFFERENT]


def describe(cls):
    """Return the text of each parameter, with its type and without line breaks."""
    section = inspect.getdoc(cls).split("Parameters\n----------\n")[1]
    section = re.split(r"\n\w[\w ]*\n-+\n", section)[0]
    entries = (entry.split(" : ", 1) for entry in re.split(r"\n(?=\w)", section))
    return {name: " ".join(text.split()) for name, text in entries}


@pytest.mark.parametrize("cls", CLASSES)
def test_shared_parameters_read_the_same(cls):
    usual, own = describe(sdsel.ForwardSelector), describe(cls)
    assert own.keys() == cls().get_params().keys()
    names = (own.keys() & set(SHARED)) - DIFFERENT.get(cls, set())
    starts = {name: own[name][: len(usual[name])] for name in names}
    assert starts == {name: usual[name] for name in names}
