import ast
from pathlib import Path

import pytest

import sdsel

LAYERS = [
    "core",
    "tables",
    "kernels",
    "preprocessing",
    "problem",
    "engines",
    "scoring",
    "objective",
    "evaluation",
    "ranking",
    "search",
    "extraction",
    "selection",
    "inspection",
    "relevance",
]
ROOT = Path(sdsel.__file__).parent


def imports(layer):
    for path in (ROOT / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    yield f"{getattr(node, 'module', '')}.{alias.name}".strip(
                        "."
                    ).split(".")


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_lower_layers_and_public_names(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    for parts in imports(layer):
        assert parts[0] != "sdsel" or parts[1] in allowed
        assert not any(part.startswith("_") for part in parts)
