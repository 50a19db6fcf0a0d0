"""Callbacks, the progress bar and Ctrl-C."""

import io
import re
import signal
import subprocess
import sys
from contextlib import redirect_stderr

import numpy as np
import pytest
from sklearn import callback, config_context
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.validation import check_is_fitted

import sdsel
from sdsel.objective.progress import Bar
from tests.helpers import SEARCHES, awkward, make, quick, scripted, toy

# scikit-learn 1.10 turned this protocol into a mixin.
Propagated = getattr(callback, "AutoPropagatedCallbackMixin", object)


class Recorder(callback.FitCallback, Propagated):
    max_propagation_depth = None

    def __init__(self, stop_after=None):
        self.events, self.stop_after = [], stop_after

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context):
        self.events.append(f"end {context.task_name}")
        return self.events.count("end step") == self.stop_after


@pytest.mark.parametrize("cls", [*SEARCHES, sdsel.RankingSelector, sdsel.PCACV])
def test_callbacks_hear_of_the_fit_and_its_steps(cls):
    recorder = Recorder()
    quick(cls).set_callbacks(recorder).fit(*toy())
    steps = ["begin step", "end step"] * max(recorder.events.count("end step"), 1)
    assert recorder.events == ["setup", "begin fit", *steps, "end fit", "teardown"]


@pytest.mark.parametrize(("size", "n_steps"), [("best", 2), ((3, 6), 3)])
def test_a_callback_stops_the_search_once_it_has_an_allowed_size(size, n_steps):
    selector = make(sdsel.ForwardSelector, n_features_to_select=size)
    selector.set_callbacks(Recorder(stop_after=2)).fit(*toy(8))
    assert len(selector.history_["move"]) == n_steps
    assert 2 in selector.selected_


def test_a_pipeline_passes_its_callbacks_on():
    recorder = Recorder()
    make_pipeline(make(sdsel.ForwardSelector), GaussianNB()).set_callbacks(
        recorder
    ).fit(*toy())
    assert recorder.events.count("end step") == 4


@pytest.mark.skipif(Propagated is object, reason="callbacks get metadata from 1.10")
def test_a_callback_gets_the_metadata_that_it_requests():
    class Tagged(Recorder):
        def on_fit_task_end(self, estimator, context, *, tag=None):
            tags.append(tag)

    tags = []
    with config_context(enable_metadata_routing=True):
        listener = Tagged().set_on_fit_task_end_request(tag=True)
        sdsel.ForwardSelector().set_callbacks(listener).fit(*toy(), tag="run 7")
    assert tags == ["run 7"] * 5


def test_a_callback_can_see_the_best_selection_so_far():
    class Watcher(Recorder):
        def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
            widths.append(fitted_estimator.transform(X).shape[1])

    widths = []
    X, y, criterion = scripted(len, 3)
    sdsel.ForwardSelector(criterion=criterion).set_callbacks(Watcher()).fit(X, y)
    assert widths == [1, 2, 3, 3]


@pytest.mark.parametrize("cls", [*SEARCHES, sdsel.RankingSelector, sdsel.PCACV])
def test_the_bar_ends_full_and_shows_the_best_score(cls):
    with redirect_stderr(io.StringIO()) as screen:
        selector = quick(cls, verbose=1).fit(*toy())
    last = screen.getvalue().split("\r")[-1]
    assert re.search(rf"100%.*<.*best score {selector.best_score_:.4g}", last)


def test_quiet_by_default(capfd):
    sdsel.ForwardSelector().fit(*toy())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("estimator", [None, GaussianNB()])
def test_the_bar_moves_within_a_step(estimator, monkeypatch):
    counts = []
    monkeypatch.setattr(Bar, "advance", lambda self, count: counts.append(count))
    monkeypatch.setattr("sdsel.core.scheduler._LONGEST_TASK", 1e-5)
    X, y = awkward("plain", 60_000, 4, 2, seed=0)
    sdsel.ForwardSelector(estimator, max_steps=1, verbose=1).fit(X, y)
    assert len(counts) > 1
    assert sum(counts) == pytest.approx(4)


def test_ctrl_c_keeps_the_finished_steps_to_resume_from():
    def score(subset):
        if len(subset) == 3 and not resumed:
            raise KeyboardInterrupt
        return sum(subset)

    resumed = False
    X, y, criterion = scripted(score, 5)
    selector = sdsel.ForwardSelector(criterion=criterion)
    with pytest.raises(KeyboardInterrupt):
        selector.fit(X, y)
    with pytest.raises(NotFittedError):
        check_is_fitted(selector)
    assert selector.history_["subset"] == [(4,), (3, 4)]
    resumed = True
    selector.set_params(initial=selector.history_["subset"][-1]).fit(X, y)
    assert np.array_equal(selector.selected_, [3, 4, 2, 1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_real_ctrl_c_ends_a_long_compiled_step(n_jobs):
    script = f"""
import signal, numpy as np, sdsel
signal.signal(signal.SIGINT, signal.default_int_handler)
X = np.random.default_rng(0).normal(size=(400_000, 60))
y = np.arange(len(X)) % 2
sdsel.BackwardSelector(max_steps=1).fit(X[:900], y[:900])
print("ready", flush=True)
sdsel.BackwardSelector(n_jobs={n_jobs}).fit(X, y)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as child:
        try:
            assert child.stdout.readline() == "ready\n"
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(3)
            child.send_signal(signal.SIGINT)
            # One step takes minutes, so this only tells that it was cut short.
            assert "KeyboardInterrupt" in child.communicate(timeout=30)[1]
        finally:
            child.kill()
