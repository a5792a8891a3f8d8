"""A researcher's own method, in their own repository: its failures, its output and its record."""

import json
import pickle
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from orchestrator import plan_sweep
from orchestrator.bundles.bundle_file import read_bundle
from orchestrator.planning.grid import resolve_grids
from orchestrator.planning.sweep_file import load_sweep, shipped_names
from orchestrator.runners import unattended
from orchestrator.runners.debug_command import options_to_type
from orchestrator.runners.jobs import Job
from orchestrator.tracking.run_names import labels_by_trial
from orchestrator.tracking.trial_facts import TrialFacts
from tests.encoders import VIT
from tests.helpers import (
    TINY,
    fewshot,
    no_plugins,
    predict,
    report,
    runs_in,
    start,
    store_in,
    sweep,
    tiny,
    tiny_flags,
    write_own,
)
from tests.services import slurm
from tests.trainers.test_commits import commit_all, git
from trainers import Refusal, load_model, load_plugin, train_trial
from trainers.methods import require_read
from trainers.options import show
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget

PLUGIN = """\
import os
from dataclasses import dataclass
from pathlib import Path

from helpers.ratios import ratio
from trainers.methods.base_classifier.config import FinetunedConfig
from trainers.methods.base_classifier.learner import OnBaseClassifier, cosines
from trainers.options import option

if "MARK_OF_A_RUN" in os.environ:
    Path(os.environ["MARK_OF_A_RUN"]).touch()


@dataclass(frozen=True, kw_only=True)
class MineConfig(FinetunedConfig):
    method = "mine"
    revision = 1
    mood: str = option("calm", "what it does wrong")


class Mine(OnBaseClassifier):
    def score(self, support, queries):
        mood = self.config.mood
        print("scoring while", mood)
        os.write(2, b"from compiled code\\n")
        if mood == "curious":
            breakpoint()
        if mood == "asking":
            input()
        if mood == "leaving":
            exit()
        if mood == "flat":
            return queries.sum()
        return ratio(mood) * cosines(queries, support.mean(dim=2))  # é


METHODS = {MineConfig: Mine}
"""
HELPER = "def ratio(mood):\n    return 10 / mood.isalpha()\n"
CROSS = "it's $(touch oops); `cross`"
SWEEP = f"""
plugins: [my code/mine]
options: {{method: mine}}
rows:
  - {{label: Curious, options: {{mood: curious}}}}
  - {{label: Cross, options: {{mood: "{CROSS}"}}}}
  - {{label: Asking, options: {{mood: asking}}}}
  - {{label: Leaving, options: {{mood: leaving}}}}
  - {{label: Flat, options: {{mood: flat}}}}
"""
COMMAND = ["idea.yaml", *tiny_flags()]


def line_of(text):
    return 1 + PLUGIN[: PLUGIN.index(text)].count("\n")


@pytest.fixture(scope="module")
def swept(tmp_path_factory, shared_ray):
    repo = tmp_path_factory.mktemp("my repo")
    (repo / "my code/helpers").mkdir(parents=True)
    (repo / "my code/mine.py").write_text(PLUGIN, encoding="utf-8")
    (repo / "my code/helpers/ratios.py").write_text(HELPER)
    (repo / "idea.yaml").write_text(SWEEP)
    commit_all(repo)
    git(repo, "remote", "add", "origin", "https://me:secret@example.invalid/idea.git")
    return repo, sweep(repo, *COMMAND, status=1).stderr


def run_of(repo, row):
    (run,) = [each for each in runs_in(repo) if each.info.run_name.startswith(row)]
    return run


def artifact(repo, row, name):
    return store_in(repo).artifact(run_of(repo, row).info, name, "")


def command_after(said, words):
    """As a shell reads it."""
    line = re.search(rf"{re.escape(words)}.*\n  To debug it: (.*)", said)[1]
    read = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True).splitlines()
    assert read == shlex.split(line) and read[:3] == ["python", "-m", "trainers.train"]
    return read


def stored(repo):
    places = ("trials", "mlflow.db", "mlartifacts", "results")
    files = [x for place in places for x in (repo / place, *(repo / place).rglob("*"))]
    return {each: each.is_file() and each.read_bytes() for each in files}


def test_a_failure_names_the_users_own_file_and_line(swept):
    failed = "\n".join(line for line in swept[1].splitlines() if line.startswith("Failed: "))
    assert "division by zero (my code/helpers/ratios.py, line 2, in ratio)" in failed
    assert f"a line (my code/mine.py, line {line_of('input()')}, in score)" in failed
    assert f"(my code/mine.py, line {line_of('exit()')}, in score)" in failed
    # A wrong shape fails only in the code that it is given to.
    learner = f"Mine at my code/mine.py, line {line_of('class Mine(')}"
    assert f"in cross_entropy, with {learner})" in failed


def test_a_worker_passes_a_breakpoint_and_says_so_once(swept):
    where = f"cannot stop at breakpoint() (my code/mine.py, line {line_of('breakpoint()')}"
    assert swept[1].count(where) == 1
    assert run_of(swept[0], "Curious").info.status == "FINISHED"


def test_each_run_keeps_its_own_output_and_a_failed_one_its_traceback(swept):
    good, bad = (artifact(swept[0], x, "output.log").read_text() for x in ("Curious", "Cross"))
    assert set(good.splitlines()) == {"scoring while curious", "from compiled code"}
    assert bad.startswith(f"scoring while {CROSS}\nfrom compiled code\nTraceback")
    assert f'{swept[0]}/my code/helpers/ratios.py", line 2, in ratio\n    return 10 /' in bad
    typed = shlex.split(run_of(swept[0], "Cross").data.tags["debug_command"])
    assert typed == command_after(swept[1], "division by zero")


@pytest.mark.slow
def test_a_slurm_job_passes_a_breakpoint_and_keeps_its_output_too(swept, tmp_path, monkeypatch):
    shutil.copytree(swept[0] / "my code", tmp_path / "my code")
    shutil.copy(swept[0] / "idea.yaml", tmp_path)
    with slurm(monkeypatch):
        said = sweep(tmp_path, *COMMAND, "--slurm=partition=short", status=1).stderr
    for words in ("Failed: ", "Warning: a worker", "  To debug it: "):
        here, on_ray = (re.findall(f"^{words}.*", x, re.M) for x in (said, swept[1]))
        assert here == on_ray != []
    for row in ("Curious", "Asking"):
        assert f"while {row.lower()}" in artifact(tmp_path, row, "output.log").read_text()


def test_the_printed_command_fails_alike_and_changes_nothing(swept):
    repo, before = swept[0], stored(swept[0])
    with pytest.raises(ZeroDivisionError) as failure:
        fewshot(repo, "train", *command_after(swept[1], "division by zero")[3:])
    assert failure.traceback[-1].frame.code.raw.co_filename == f"{repo}/my code/helpers/ratios.py"
    assert stored(repo) == before


def test_a_debugger_stops_in_the_users_file_and_the_trial_is_the_sweeps(swept):
    repo, before = swept[0], stored(swept[0])
    words = command_after(swept[1], "cannot stop at breakpoint()")[1:]
    keys = ["break my code/helpers/ratios.py:2", "continue", "p mood.upper()", "continue"]
    keys += ["p mood * 2", "clear 1", "!import sys; sys.breakpointhook = int", "continue", "quit"]
    # The tests' own Ray has set it.
    env = {"PYTHONBREAKPOINT": ""}
    with start(repo, "-m", "pdb", *words, env=env, stdin=subprocess.PIPE) as process:
        out, err = process.communicate("\n".join(keys), timeout=900)
    assert re.search(r"my code/mine.py\(\d+\)score\(\)\n.*\n\(Pdb\) 'CURIOUS'", out), out + err
    assert f"> {repo}/my code/helpers/ratios.py(2)ratio()" in out and "'curiouscurious'" in out
    assert "scoring while curious" in out and "Taking the finished stage" in err
    row, run = json.loads(re.search(r'\{"method.*', out)[0]), run_of(repo, "Curious")
    assert (row["trial_id"], row["val_accuracy"]) == (
        run.data.tags["trial_id"],
        run.data.metrics["best_val_accuracy"],
    )
    assert stored(repo) == before


@pytest.mark.parametrize("budget", ["demo", pytest.param("paper", marks=pytest.mark.slow)])
def test_the_commands_options_make_the_same_trial_for_the_shipped_tables(budget):
    size, checked = load_budget(budget), 0
    for name in shipped_names():
        if "timm:" in repr(chosen := load_sweep(name)) or name == "paper":
            continue
        for cell in (x for grid in resolve_grids(chosen, size, {}, 1) for x in grid.cells[::3]):
            typed = {k: show(v) for k, v in options_to_type(cell.configs[0], budget).items()}
            again = size.resolve(typed)
            for key in typed:
                require_read(key, [again])
            assert Evaluation(again, "a", "b").id == Evaluation(cell.configs[0], "a", "b").id
            checked += 1
    assert checked > 20


def test_debugging_reads_and_writes_no_cached_features(weights, tmp_path, monkeypatch):
    monkeypatch.setattr("trainers.scoring.embedding.Entry", None)
    options = TINY | {"backbone": f"timm:{VIT}", "method": "whole_photo", "image_size": 32}
    options = {k: v for k, v in options.items() if tiny(**options).reads(k)}
    assert "model" not in train_trial(options, out=tmp_path / "out", debug=True)
    assert not (tmp_path / "out").exists()
    with pytest.raises(TypeError, match="not callable"):
        train_trial(options, out=tmp_path / "out")


def test_a_long_output_keeps_its_start_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(unattended, "MOST_BYTES", 200)
    storage, trial = Storage(tmp_path), Evaluation(tiny(), "data").trial
    with unattended.keeping_output(storage, trial):
        pass
    assert not storage.written(trial.id)
    for numbers in (range(3), range(3, 1000)):
        with unattended.keeping_output(storage, trial):
            print(*numbers, sep="\n")
    kept = storage.output(trial).read_bytes()
    assert kept.startswith(b"0\n1\n2\n3\n") and kept.endswith(b"999\n") and len(kept) <= 200
    assert storage.written(trial.id) == [storage.output(trial)]


def test_a_worker_passes_a_breakpoint_at_import_and_shows_the_lines_that_ran(
    swept, tmp_path, own_plugins
):
    shutil.copytree(swept[0] / "my code", tmp_path, dirs_exist_ok=True)
    (tmp_path / "helpers/ratios.py").write_text(
        f"import sys\nif 'pytest' not in sys.modules: breakpoint()\n{HELPER}"
    )
    load_plugin("mine", tmp_path)
    (tmp_path / "job").write_bytes(pickle.dumps(Job([], tmp_path, Storage(tmp_path), 1)))
    (tmp_path / "helpers/ratios.py").write_text("# Edited since.\n" * 9)
    code = "import pickle, trainers.plugins.importing, sys, traceback\n"
    code += "sys.excepthook = traceback.print_exception\n"
    code += "pickle.load(open('job', 'rb')); sys.modules['mine'].ratio('!')"
    with start(tmp_path, "-c", code, stdin=subprocess.PIPE) as process:
        # Its input stays open, as a worker's does.
        said = process.stderr.read()
    assert f'{tmp_path}/helpers/ratios.py", line 4, in ratio\n    return 10 /' in said


def test_every_run_has_the_users_commit_its_cost_and_its_plugins_source(swept):
    repo = swept[0]
    for run in runs_in(repo):
        facts = TrialFacts.of(run)
        assert (facts.commit.id, facts.commit.dirty) == (git(repo, "rev-parse", "HEAD"), False)
        assert facts.commit.remote == "https://example.invalid/idea.git"
        assert facts.versions.get("commit") != facts.commit.id and "CPU" in facts.hardware
        assert facts.versions["torch"] == torch.__version__
    assert not any(b"secret@" in content for content in stored(repo).values() if content)
    for name in ("Curious", "Cross"):
        folder = artifact(repo, name, "plugins/mine")
        assert (folder / "mine.py").read_text(encoding="utf-8") == PLUGIN
        assert (folder / "helpers/ratios.py").read_text() == HELPER
    for name in ("Curious", "First stage of Curious"):
        facts, record = TrialFacts.of(run_of(repo, name)), artifact(repo, name, "training.json")
        assert facts.seconds == json.loads(record.read_text())["seconds"]
        weights = torch.load(artifact(repo, name, "model.pt"))["weights"]
        count = sum(x.numel() for key, x in weights.items() if key.endswith(("weight", "bias")))
        assert facts.step_mode == "eager"
        assert facts.parameters == facts.trained_parameters == count


@pytest.mark.slow
def test_a_commit_trains_nothing_again_and_an_edit_is_recorded_as_dirty(swept, tmp_path):
    repo = shutil.copytree(swept[0], tmp_path / "copy")
    later = commit_all(repo)
    (repo / "idea.yaml").write_text(SWEEP + "  - {label: Calm}")
    said = sweep(repo, *COMMAND, "--only=mood=curious,calm").stderr
    assert "3 trials, 1 to train" in said
    old, new = (TrialFacts.of(run_of(repo, name)).commit for name in ("Curious", "Calm"))
    assert (old.id, new.id, new.dirty) == (git(repo, "rev-parse", "HEAD~"), later, True)


@pytest.mark.slow
def test_a_searchs_trials_have_their_record_though_stopped_or_failed(swept, tmp_path):
    shutil.copytree(swept[0] / "my code", tmp_path / "my code")
    commit = commit_all(tmp_path)
    (tmp_path / "idea.yaml").write_text(
        "plugins: [my code/mine]\noptions: {method: mine}\nrows:\n"
        "- {label: Calm, trials: 8, ranges: {lr: {min: 1e-6, max: 0.1, scale: log}}}\n"
        "- {label: Cross, trials: 1, options: {mood: x1}, ranges: {lr: [0.1, 0.2]}}"
    )
    said = sweep(tmp_path, "idea.yaml", *tiny_flags(train_episodes=12), status=1).stderr
    assert "mood=x1" in command_after(said, "ratios.py, line 2, in ratio)")
    runs = runs_in(tmp_path)
    facts = list(map(TrialFacts.of, runs))
    assert any(each.stopped_early for each in facts)
    for run, each in zip(runs, facts, strict=True):
        assert (each.commit.id, each.commit.dirty) == (commit, True)
        assert each.hardware and each.versions["torch"]
        assert run.info.status == "FAILED" or each.seconds > 0
        assert re.match("(First stage of )?(lr=|Calm)", run.info.run_name)
        if each.options["method"] == "mine":
            assert "scoring" in store_in(tmp_path).artifact(run.info, "output.log", "").read_text()


def test_a_runs_name_begins_with_its_row_column_and_seed_whatever_is_selected(tmp_path):
    rows = "rows: [{label: A, options: {method: protonet}}, {label: B, options: {method: rfs}}]"
    (file := tmp_path / "t.yaml").write_text(f"{rows}\ncolumns: {{shots: [1, 5]}}")

    def labels(**flags):
        return set(labels_by_trial(plan_sweep(file, **flags).work).values())

    assert labels() >= {"A, 1-shot", "A, 5-shot", "First stage of B"}
    only = {"method": "protonet", "shots": 1, "seed": 1}
    assert labels(seeds=2, only=only) == {"A, 1-shot, seed 1"}


def test_a_logged_model_has_a_description_metrics_and_parameters(swept):
    run, client = run_of(swept[0], "Curious: mine mood=curious"), store_in(swept[0]).client
    model = client.get_logged_model(run.data.tags["model_id"])
    assert model.params == run.data.params and model.params["mood"] == "curious"
    figures, test = {x.key: x.value for x in model.metrics}, "test_accuracy.test_episodes-6"
    assert figures.items() <= run.data.metrics.items()
    assert {"parameters", "best_val_accuracy", f"{test}.test_queries-2"} <= figures.keys()
    assert len(client.get_metric_history(run.info.run_id, "best_val_accuracy")) == 1
    described = model.tags["mlflow.note.content"]
    assert "the plugin ` mine `" in described and git(swept[0], "rev-parse", "HEAD") in described


def test_a_model_names_its_plugin_and_runs_it_only_when_asked(swept, tmp_path):
    shutil.copy(artifact(swept[0], "Curious", "model.pt"), tmp_path / "my model.pt")
    write_own(tmp_path / "examples", "ab", images=2, marked_every=0)
    env = {"MARK_OF_A_RUN": str(mark := tmp_path / "ran")}
    command = ["my model.pt", "examples/a", "--support=examples"]
    said = predict(tmp_path, *command, status=2, env=env).stderr
    assert "the plugin mine" in said and git(swept[0], "rev-parse", "HEAD") in said
    extract = shlex.split(re.search("`(.*)`", said)[1])[3:]
    predict(tmp_path, *extract, env=env)
    assert (tmp_path / "plugin/mine.py").read_text(encoding="utf-8") == PLUGIN
    assert not mark.exists()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.breakpointhook", lambda: None)
        answers = predict(tmp_path, *command, *said.split()[-2:], env=env).stdout
    assert answers.count(".png,") == 2 and mark.exists()
    (tmp_path / "plugin/mine.py").write_text("# Mine.")
    assert "exists, with other contents" in predict(tmp_path, *extract, status=2).stderr


def test_a_model_too_old_to_name_its_plugin_says_what_it_needs(swept, tmp_path):
    content = torch.load(artifact(swept[0], "Curious", "model.pt")) | {"format": 3}
    del content["plugins"], content["revision"], content["commit"]
    torch.save(content, tmp_path / "old.pt")
    with no_plugins(), pytest.raises(Refusal, match="needs a plugin that adds the method 'mine'"):
        load_model(tmp_path / "old.pt")


@pytest.mark.parametrize("path", ["../x.py", "/x.py", "a/../../x.py", "C:x.py", "x.pth"])
def test_a_models_source_stays_in_the_folder_that_it_is_given(swept, tmp_path, path):
    content = torch.load(artifact(swept[0], "Curious", "model.pt"))
    content["plugins"]["mine"]["sources"][path] = ""
    torch.save(content, model := tmp_path / "model.pt")
    assert "is damaged" in predict(tmp_path, model, "--extract-plugin=a/b", status=2).stderr
    assert list(tmp_path.iterdir()) == [model]


def test_a_bundle_carries_the_commit_and_the_source_and_never_runs_it(swept, tmp_path):
    repo = shutil.copytree(swept[0], tmp_path / "copy")
    report(repo, *COMMAND, "--only=mood=curious", "--export=sent.json")
    (theirs := tmp_path / "theirs").mkdir()
    report(theirs, "--import", repo / "sent.json", env={"MARK_OF_A_RUN": str(tmp_path / "ran")})
    assert not (tmp_path / "ran").exists()
    ours, imported = (TrialFacts.of(run_of(each, "Curious")) for each in (repo, theirs))
    assert (str(imported.commit), imported.commit.remote) == (str(ours.commit), "")
    assert vars(imported) | {"commit": None} == vars(ours) | {"commit": None}
    assert artifact(theirs, "Curious", "plugins/mine/mine.py").read_text("utf-8") == PLUGIN
    text = (repo / "sent.json").read_text()
    Path(changed := tmp_path / "changed.json").write_text(text.replace("10 /", "11 /"))
    with pytest.raises(Refusal, match="not the one that its trials ran"):
        read_bundle(changed)
