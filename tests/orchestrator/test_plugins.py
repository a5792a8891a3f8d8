"""A user's own method, in a folder outside the checkout."""

import pickle
import shutil
from dataclasses import replace

import pytest

from orchestrator import plan_sweep
from orchestrator.runners.jobs import Job
from tests.helpers import ROOT, python, report, runs_in, sweep, tiny, tiny_flags, train
from trainers import contract, plugins
from trainers.errors import Refusal
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage

COMMAND = ["my repo/cosine.yaml", *tiny_flags("shots")]
SELECTED = [*COMMAND, "--only=method=protonet,cosine_prototypes", "--only=shots=5", "--seeds=2"]
SOURCE = (ROOT / "examples" / "plugin" / "cosine_prototypes.py").read_text()


@pytest.fixture
def repo(tmp_path):
    return shutil.copytree(ROOT / "examples" / "plugin", tmp_path / "my repo")


@pytest.fixture
def load(repo, own_plugins):
    def with_source(source=SOURCE):
        (repo / "cosine_prototypes.py").write_text(source)
        plugins.load("cosine_prototypes", repo)

    return with_source


def test_the_example_runs_retrains_when_edited_and_reports_without_its_source(
    repo, tmp_path, shared_ray
):
    # From the folder above, so that a worker has the module only if it was sent.
    result = sweep(tmp_path, *SELECTED)
    assert result.stdout.count("±") == 3
    assert "Cosines beat squared distances: Cosine prototypes minus ProtoNet" in result.stdout
    assert sum("plugin_source" in run.data.tags for run in runs_in(tmp_path)) == 4
    (repo / "cosine_prototypes.py").write_text(SOURCE.replace("mean(dim=2)", "sum(dim=2)"))
    assert "6 trials, 4 to train" in sweep(tmp_path, *SELECTED, "--dry-run").stdout
    (repo / "cosine_prototypes.py").unlink()
    assert report(tmp_path, *SELECTED).stdout == result.stdout
    assert report(tmp_path, *COMMAND, "--only=backbone=pooled_conv4").stdout.count("±") == 1


@pytest.mark.slow
def test_the_examples_own_tests_pass_and_it_trains_alone(repo):
    assert f"{2 * len(contract.CHECKS)} passed" in python(repo, "-m", "pytest", "-q").stdout
    options = [flag.removeprefix("--set=") for flag in tiny_flags(sharpness=5)]
    result = train(repo, "--plugin=cosine_prototypes", "method=cosine_prototypes", *options)
    assert '"sharpness": 5.0' in result.stdout


def test_the_id_follows_what_the_plugin_imports_and_not_its_line_ends(repo, load):
    def trial_id(helper, newline="\n"):
        (repo / "helpers").mkdir(exist_ok=True)
        (repo / "helpers" / "scale.py").write_text(helper, newline=newline)
        load(f"from __future__ import annotations\nfrom helpers.scale import SCALE\n{SOURCE}")
        return Evaluation(tiny("cosine_prototypes"), "data").trial.id

    assert trial_id("SCALE = 1\n") == trial_id("SCALE = 1\n", "\r\n") != trial_id("SCALE = 2\n")


def test_the_id_follows_a_helper_in_the_working_directory(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = set()
    for scale in (1, 2):
        (tmp_path / "at_the_root.py").write_text(f"SCALE = {scale}")
        load(f"import at_the_root\n{SOURCE}")
        ids.add(Evaluation(tiny("cosine_prototypes"), "data").trial.id)
    assert len(ids) == 2


def test_two_plugins_of_one_package_reach_a_worker(repo, own_plugins):
    (repo / "mine").mkdir()
    for name in "ab":
        source = SOURCE.replace('"cosine_prototypes"', f'"{name}"').replace("pooled_conv4", name)
        (repo / "mine" / f"{name}.py").write_text(source)
    for name in "ab":
        plugins.load(f"mine.{name}", repo)
    job = Job([Evaluation(tiny(name), "data") for name in "ab"], repo, Storage(repo), 1)
    (repo / "job").write_bytes(pickle.dumps(job))
    shutil.rmtree(repo / "mine")
    worker = "import pickle; print(*(e.id for e in pickle.load(open('job', 'rb')).evaluations))"
    assert python(repo, "-c", worker).stdout.split() == [each.id for each in job.evaluations]


def test_an_edit_to_a_searched_backbone_starts_a_new_study(repo, load):
    text = "plugins: cosine_prototypes\nranges: {backbone: [conv4, pooled_conv4]}"
    (repo / "search.yaml").write_text(text)

    def study(**overrides):
        return plan_sweep(repo / "search.yaml", overrides=overrides).work.searches[0].study

    before = study()
    assert study(test_episodes=9, test_shots=1, test_dataset="synthetic_dusk") == before
    load(f"{SOURCE}# a comment")
    assert study() == before
    load(f"{SOURCE}EDITED = 1")
    assert study() != before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def score", "def score score", r"cosine_prototypes.py, line \d+"),
        ("import option", "import optoin", r"cosine_prototypes.py, line \d+\): ImportError"),
        ('"cosine_prototypes"', '"protonet"', "exists already"),
        ('"pooled_conv4"', '"conv4"', "exists already"),
        ("{CosineConfig: CosinePrototypes}", "[CosineConfig]", "must set METHODS"),
        ('option(10.0, "multiplies cosines", above=0)', "10.0", "sharpness must be made with"),
        ("@dataclass(frozen=True, kw_only=True)", "", "sharpness must be made with"),
        ("revision = 1", "", "needs `method"),
        ('"cosine_prototypes"', '"simpleshot"', "exists already"),
        ('"pooled_conv4"', '"resnet12"', "exists already"),
        ("sharpness: float", "momentum: float", "momentum is an option already"),
        ("revision = 1", 'revision = 1; optimizer = "sgd"', "optimizer is an option already"),
        ("    def score", "    transductive = True\n    def score", "Move `transductive = True`"),
    ],
)
def test_a_faulty_plugin_is_refused(load, old, new, message):
    with pytest.raises(Refusal, match=message):
        load(SOURCE.replace(old, new))


@pytest.mark.parametrize(("entry", "message"), [("absent", "no absent.py"), ("json", "Rename it")])
def test_a_plugin_that_cannot_be_found_is_refused(repo, entry, message):
    with pytest.raises(Refusal, match=message):
        plugins.read(entry, repo)


FAULTS = {
    "a_query_scores_the_same_beside_any_others": (
        "queries = queries - queries.mean(dim=1, keepdim=True)",
        "set `transductive = True`",
    ),
    "evaluating_changes_no_state": (
        "queries = F.dropout(queries, 0.5)",
        "scoring draws on the global seed",
    ),
    "a_step_leaves_no_tensor_on_the_host": (
        "queries = queries + torch.ones(queries.shape)",
        "expected all tensors to be on the same device",
    ),
    "a_seed_decides_the_numbers": (
        "queries = queries + random.random()",
        "it differs after another trial",
    ),
    "a_step_changes_every_trainable_module": (
        "support, queries = support.detach(), queries.detach().requires_grad_()",
        r"encoder\S* is stuck",
    ),
}


@pytest.mark.parametrize("check", FAULTS)
def test_the_contract_catches_a_faulty_method_and_names_its_fault(load, tmp_path, check):
    fault, message = FAULTS[check]
    load("import random, torch\n" + SOURCE.replace("prototypes = F", f"{fault}; prototypes = F"))
    with pytest.raises((AssertionError, RuntimeError), match=message):
        getattr(contract, check)(tiny("cosine_prototypes"), tmp_path)


def plugins_trial_id():
    return Evaluation(tiny("cosine_prototypes"), "data").trial.id


def test_comments_and_layout_do_not_count_and_real_edits_do(load):
    def id_with(old="", new=""):
        assert old in SOURCE
        load(SOURCE.replace(old, new, 1))
        return plugins_trial_id()

    same = [
        ("    revision = 1", "    # Why.\n    revision = (\n        1\n    )  # So.\n"),
        ('"cosine_prototypes"', "'cosine_prototypes'"),
        ("A method and a backbone", "Another docstring"),
    ]
    edits = [
        ("10.0", "10.5"),
        ("dim=2", "dim=-2"),
        ("above=0", "least=0"),
        ("above=0", "above=0.0"),
    ]
    assert {id_with(*each) for each in same} == {id_with()}
    assert len({id_with(*each) for each in [*edits, ()]}) == len(edits) + 1


def test_results_stored_under_a_plugins_bytes_stay_valid_through_a_comment(
    repo, tmp_path, shared_ray, monkeypatch
):
    command = [*COMMAND, "--only=method=cosine_prototypes", "--only=shots=1"]
    alone = ["--plugin=my repo/cosine_prototypes", "method=cosine_prototypes", "--out=alone"]
    alone += [flag.removeprefix("--set=") for flag in tiny_flags()]
    file = repo / "cosine_prototypes.py"
    with monkeypatch.context() as released:
        # As a release that named it by its bytes. Workers are told what it is known as.
        released.setattr(plugins, "know_as", lambda plugin, earlier: None)
        released.setattr(
            plugins, "install", lambda x, run=plugins.install: run(replace(x, known_as=x.digest))
        )
        sweep(tmp_path, *command)
        train(tmp_path, *alone)
    (run,) = runs_in(tmp_path)
    assert run.data.tags["plugin_source"] == plugins.read("cosine_prototypes", repo).digest

    # The cache's snapshot shows that this is the same code.
    file.write_text(f"# A comment.\n{SOURCE}")
    assert "Already trained" in train(tmp_path, *alone).stderr
    assert (
        "0 to train; 1 evaluation, 1 to score"
        in sweep(tmp_path, *command, "--set=test_shots=2").stderr
    )
    # From then on the store knows, on any machine.
    file.write_text(f"# Another.\n{SOURCE}")
    env = {"FEWSHOT_CACHE": str(tmp_path / "empty")}
    assert "1 trial, 0 to train" in sweep(tmp_path, *command, "--dry-run", env=env).stdout
    file.write_text(SOURCE.replace("mean(dim=2)", "sum(dim=2)"))
    assert "1 trial, 1 to train" in sweep(tmp_path, *command, "--dry-run").stdout


def test_a_plugin_may_change_the_default_of_any_option(load, tmp_path):
    defaults = """revision = 1
    optimizer: str = redeclared(DistanceFreeConfig, "optimizer", "sgd")
    lr: float = option(0.05, "the learning rate", above=0)"""
    load(SOURCE.replace("revision = 1", defaults).replace("option\n", "option, redeclared\n"))
    optimiser = contract.new_loop(tiny("cosine_prototypes"), tmp_path).optimiser
    assert (type(optimiser).__name__, optimiser.defaults["lr"]) == ("SGD", 0.05)
    with pytest.raises(Refusal, match="Did you mean 'sgd'"):
        tiny("cosine_prototypes", optimizer="sdg")
