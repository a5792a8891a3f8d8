"""The manual's commands and examples run, and it leaves nothing out."""

import os
import re
import runpy
import shlex
import subprocess
import sysconfig

import nbformat
import pytest
from nbclient import NotebookClient

import orchestrator
import trainers
from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.sweep_file import load_sweep
from tests.encoders import publish
from tests.helpers import ROOT, fewshot, python, tiny, tiny_flags
from tests.trials import evaluate
from trainers.common.registry import method_names
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.methods import option_names
from trainers.storage.identity import Evaluation
from trainers.training.budgets import load_budget

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("results/measured/*.md")]
SCRIPTS = sysconfig.get_path("scripts")


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(name), re.M | re.S)


@pytest.fixture
def checkout(tmp_path):
    """With the files that the tutorial has its reader save, each named on its first line."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for block in blocks("tutorial.md", "yaml"):
        (tmp_path / block.split()[1]).write_text(block, encoding="utf-8")
    return tmp_path


def check_what_the_tutorial_promises(folder, said):
    for line in re.findall(r"`(\d+ trials, \d+ to train)`", text_of("tutorial.md")) or [None]:
        assert line in said
    for name in re.findall(r"`(results/[\w/.-]+)`", text_of("tutorial.md")) or [None]:
        assert (folder / name).exists()


def test_the_tutorials_commands_run_at_a_tiny_size(checkout, shared_ray):
    said = ""
    for line in "".join(blocks("tutorial.md", "sh")).splitlines():
        _, _, module, *words = shlex.split(line, comments=True)
        words.insert(0, module.partition(".")[2])
        shrunk = tiny_flags("shots") if words[0] in ("sweep", "report") else []
        result = fewshot(checkout, *words, *shrunk)
        said += result.stdout + result.stderr
    check_what_the_tutorial_promises(checkout, said)


@pytest.mark.slow
def test_the_tutorials_commands_run_as_typed(checkout):
    result = subprocess.run(
        ["bash", "-ec", "".join(blocks("tutorial.md", "sh"))],
        cwd=checkout,
        env=os.environ | {"PATH": os.pathsep.join([SCRIPTS, os.environ["PATH"]])},
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert result.returncode == 0, result.stderr
    check_what_the_tutorial_promises(checkout, result.stdout + result.stderr)


API_CHECKS = """
assert list(preview.trials["status"]) == ["to train"] * 2
assert len(table) == 3 and table["accuracy"].between(20, 100).all()
assert again.tables["incopon-table2"].equals(table)
assert set(results.evaluations["trial_id"]) < set(preview.trials["trial_id"])
assert learner.config.method == row["method"] and row["accuracy"] > 20
assert {each.label for each in predictions} <= set(predictor.labels)
assert fit.classes == dict.fromkeys(predictor.labels, 10) and len(answers) == 12
print("checked", len(predictions))
"""


@pytest.fixture
def default_encoder(hub):
    """With made-up weights."""
    publish(hub, DEFAULT_ENCODER, seed=0)


def test_the_apis_examples_run(checkout, default_encoder, weights, shared_ray, monkeypatch, capsys):
    monkeypatch.chdir(checkout)
    runpy.run_path("examples/draw_photos.py", run_name="__main__")
    exec("".join([*blocks("api.md", "python"), API_CHECKS]), {})
    assert capsys.readouterr().out.endswith("checked 12\n")


@pytest.mark.slow
def test_the_apis_examples_run_in_a_notebook(checkout, default_encoder):
    python(checkout, "examples/draw_photos.py")
    cells = map(nbformat.v4.new_code_cell, [*blocks("api.md", "python"), API_CHECKS])
    notebook = nbformat.v4.new_notebook(cells=list(cells))
    NotebookClient(notebook, resources={"metadata": {"path": checkout}}).execute()
    assert notebook.cells[-1].outputs[-1].text == "checked 12\n"


@pytest.mark.slow
def test_the_apis_examples_run_in_a_script(checkout, default_encoder):
    python(checkout, "examples/draw_photos.py")
    (checkout / "script.py").write_text("".join([*blocks("api.md", "python"), API_CHECKS]))
    assert python(checkout, "script.py").stdout.endswith("checked 12\n")


@pytest.mark.parametrize("package", [orchestrator, trainers])
def test_the_api_page_lists_exactly_the_public_names(package):
    listed = re.findall(rf"^\| `{package.__name__}\.(\w+)", text_of("api.md"), re.M)
    assert sorted(listed) == sorted(package.__all__)
    assert all(callable(getattr(package, name)) for name in listed)


def test_the_console_script_lists_the_documented_subcommands():
    said = subprocess.check_output([f"{SCRIPTS}/fewshot", "--help"], text=True)
    listed = re.findall(r"^  (\w+)  ", said.partition("Commands:")[2], re.M)
    assert "sweep" in listed
    documented = re.findall(r"^\| `(?:orchestrator|trainers)\.(\w+)", text_of("sweeps.md"), re.M)
    assert sorted(listed) == sorted(documented)


def test_every_option_and_method_is_documented():
    names = {*method_names(), *(name for each in method_names() for name in option_names(each))}
    assert {name for name in names if f"`{name}`" not in text_of("options.md")} == set()


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    broken, links = [], re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")
    for page in PAGES:
        for file, anchor in links.findall(page.read_text(encoding="utf-8")):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors_in(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_protocols_file_trains_each_method_once(tmp_path):
    (tmp_path / "mine.yaml").write_text(*blocks("protocols.md", "yaml"), encoding="utf-8")
    (grid,) = resolve_grids(load_sweep(str(tmp_path / "mine.yaml")), load_budget("paper"), {}, 1)
    trials = {Evaluation(cell.configs[0], "data", "other").trial.id for cell in grid.cells}
    assert (len(grid.cells), len(trials)) == (18, 3)


def test_the_plugin_pages_method_is_meta_baseline(tmp_path, own_plugins, synthetic):
    (tmp_path / "mine.py").write_text(*blocks("plugins.md", "python"), encoding="utf-8")
    trainers.load_plugin("mine", tmp_path)
    mine, ours = (evaluate(tiny(name), synthetic, tmp_path) for name in ("mine", "meta_baseline"))
    assert (mine[0].correct, mine[1].history) == (ours[0].correct, ours[1].history)
    assert len(list(tmp_path.glob("*/model.pt"))) == 3
