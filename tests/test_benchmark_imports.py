"""Most scripts under eval/ need a model or outside data, so nothing else would notice that one no longer loads."""

import ast
from pathlib import Path

import pytest

EVAL = Path(__file__).parents[1] / "eval"


@pytest.mark.parametrize(
    "script", sorted(EVAL.glob("*/*.py")), ids=lambda script: f"{script.parent.name}/{script.name}"
)
def test_what_a_script_imports_from_burnish_exists(script):
    for node in ast.walk(ast.parse(script.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "burnish":
            exec(ast.unparse(node), {})
