"""The manual's page that goes from a plugin to a PDF does so."""

import os
import re
import shlex
import shutil
import subprocess

import pandas as pd
import pytest
from pypdf import PdfReader

from tests.helpers import fewshot, tiny_flags
from tests.test_manual import SCRIPTS, blocks

PAGE = "your-paper.md"
pytestmark = pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With the page's three files, each named on its first line."""
    for language in ("python", "yaml", "latex"):
        (block,) = blocks(PAGE, language)
        (tmp_path / block.split()[1]).write_text(block, encoding="utf-8")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.org")
    monkeypatch.setenv("PATH", os.pathsep.join([SCRIPTS, os.environ["PATH"]]))
    return tmp_path


def run(folder, *command):
    result = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr
    return result.stdout


def check_the_paper(folder, trials):
    log = (folder / "paper.log").read_text(encoding="latin-1")
    assert not re.findall(r"Overfull.*|.*undefined.*|Float too large.*", log)
    pages = "".join(page.extract_text() for page in PdfReader(folder / "paper.pdf").pages)
    text = re.sub(r"\s", "", pages.replace("-\n", "")).replace("\N{MINUS SIGN}", "-")

    accuracy = pd.read_csv(folder / "results/idea/idea.csv", index_col="row")["accuracy"]
    assert list(accuracy.index) == ["ProtoNet", "Baseline++", "Centred", "Not centred"]
    for row, figure in accuracy.items():
        assert f"{row.replace(' ', '')}{figure:.1f}±" in text
    assert f"ourmethodscores{accuracy['Centred']:.1f}±" in text
    gain = re.search(r"changestheaccuracyby(.*?)±", text)[1]
    assert float(gain) == pytest.approx(accuracy["Centred"] - accuracy["Not centred"], abs=0.06)

    assert f"{trials}trials" in text
    assert run(folder, "git", "rev-parse", "--short=7", "HEAD").strip() in text


def test_the_page_runs_at_a_tiny_size(folder, shared_ray):
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        words = shlex.split(line)
        if words[0] != "python":
            run(folder, *words)
            continue
        command = words[2].partition(".")[2]
        shrunk = [*tiny_flags("shots"), "--seeds=2", *["--trials=2"] * (command == "sweep")]
        fewshot(folder, command, *words[3:], *shrunk)
    check_the_paper(folder, trials=2)


@pytest.mark.slow
def test_the_page_runs_as_typed(folder):
    run(folder, "bash", "-ec", "".join(blocks(PAGE, "sh")))
    check_the_paper(folder, trials=4)
