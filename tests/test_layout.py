"""Imports go one way, and the manual lists every option."""

import ast
import sys

import pytest

from tests.helpers import ROOT, python
from trainers.methods import method_names, option_names

ON_A_BARE_GPU_BOX = {
    *("torch", "torchvision", "numpy", "PIL", "pandas", "pyarrow", "yaml", "rich", "typer"),
    *("matplotlib", "filelock"),  # torch brings filelock
    "timm",  # optional
}


def test_trainers_import_only_what_a_bare_gpu_box_has():
    imported = set()
    for path in (ROOT / "trainers").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert "torch" in imported
    assert imported - sys.stdlib_module_names <= ON_A_BARE_GPU_BOX | {"trainers", "search_spaces"}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import orchestrator.sweep, orchestrator.report", {"torch", "ray", "mlflow", "pandas"}),
        ("import orchestrator.results, orchestrator.store, orchestrator.recall", {"torch", "ray"}),
        ("import orchestrator.driver", {"torch", "ray"}),
        ("import orchestrator.tuning", {"torch"}),
        (
            "from orchestrator.plan import *; from orchestrator.sweep_file import load_sweep;"
            "from trainers.budgets import load_budget; from trainers.methods import *;"
            "[config_class(name) for name in method_names()];"
            "make_plan(load_sweep('ablations'), load_budget('demo'), Path())",
            {"torch", "ray", "mlflow"},
        ),
    ],
)
def test_heavy_libraries_stay_out(tmp_path, code, absent):
    loaded = python(tmp_path, "-c", f"{code}; import sys; print(*sys.modules)").stdout.split()
    assert "orchestrator" in loaded
    assert not absent & set(loaded)


def test_every_option_and_method_is_documented():
    text = (ROOT / "docs" / "options.md").read_text(encoding="utf-8")
    names = {*method_names(), *(name for each in method_names() for name in option_names(each))}
    assert {name for name in names if f"`{name}`" not in text} == set()
