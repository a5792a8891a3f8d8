"""Which cells a file's ranges reach, and which combinations their searches try. Nothing trains."""

import random
from dataclasses import replace

import optuna
import pytest
from optuna.trial import TrialState

import orchestrator
from orchestrator.manifest import Manifest
from orchestrator.search.proposing import ask
from orchestrator.search.study import FAILED, TRIAL_ID, Studies, trials_left, tuning_of
from tests.encoders import VIT
from trainers.errors import Refusal

TABLE = """
trials: 4
ranges: {lr: {min: 1e-4, max: 0.1, scale: log}, cosine_scale: [5, 10]}
columns: {shots: [5, 1]}
rows:
  - {label: Proto, options: {method: protonet}, ranges: {jitter: [0, 0.2]}, trials: 6}
  - {label: Bare, options: {method: protonet, jitter: 0}, tuned_as: Proto}
  - {label: Fixed, options: {method: protonet, lr: 0.01}}
  - {label: Cosine, options: {method: baselinepp}}
  - {label: Untuned, options: {method: matchingnet}, trials: 0}
"""
SEARCH = "options: {method: baselinepp, shots: 1}\ntrials: 5\nranges: {lr: [0.02, 0.04]}"
RELEASED_WINNER = """
version: 1
title: The winner of search
note: The best of 2 trials, of which 2 ran to the end, by validation accuracy (61.0%).
options: {method: baselinepp, shots: 1, width: 4, lr: 0.04}
"""


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def planned(tmp_path):
    def plan(text, **flags):
        (tmp_path / "mine.yaml").write_text(text)
        return orchestrator.plan_sweep("mine.yaml", **flags).work

    return plan


def tuned(plan, column=None):
    cells = (x for x in plan.manifest.tables[0].cells if column in (None, x.column))
    return {x.row: x.tuning and (list(x.tuning.ranges), x.tuning.asked) for x in cells}


def won(plan, **values):
    def winner(search):
        return {name: values[name] for name in search.distributions}

    return plan.tuned(
        {(x.study, x.trials): replace(x.awaited, winner=winner(x)) for x in plan.searches}
    )


def test_a_shared_range_reaches_the_rows_that_read_it_and_do_not_set_it(planned):
    plan = planned(TABLE)
    assert tuned(plan, "1-shot") == {
        "Proto": (["lr", "jitter"], 6),
        "Bare": (["lr"], 6),
        "Fixed": None,
        "Cosine": (["lr", "cosine_scale"], 4),
        "Untuned": None,
    }
    assert [x.name for x in plan.searches] == [
        f"{row}, {shots}-shot" for row in ("Proto", "Cosine") for shots in (5, 1)
    ]
    assert len({x.study for x in plan.searches}) == 4
    assert Manifest.from_json(plan.manifest.to_json()) == plan.manifest


def test_a_cell_has_no_figure_until_its_search_is_over(planned):
    plan = planned(TABLE + "  - {label: Usual, options: {method: protonet}, trials: 0}", seeds=2)
    known = {each.id for each in plan.evaluations}
    for cell in plan.manifest.tables[0].cells:
        assert [each in known for each in cell.evaluations] == [not cell.tuning] * 2


def test_winners_reach_their_own_rows_and_ablations_alone_at_every_seed(planned):
    plan = won(planned(TABLE, seeds=2), lr="0.05", jitter="0.2", cosine_scale="5")
    configs = {each.id: each.config for each in plan.evaluations}
    found = {
        cell.row: [(configs[x].lr, configs[x].seed) for x in cell.evaluations]
        for cell in plan.manifest.tables[0].cells
    }
    rates = {"Proto": 0.05, "Bare": 0.05, "Fixed": 0.01, "Cosine": 0.05, "Untuned": 3e-3}
    assert found == {row: [(rate, 0), (rate, 1)] for row, rate in rates.items()}
    bare = next(x for x in plan.manifest.tables[0].cells if x.row == "Bare")
    assert (bare.options["jitter"], bare.winner) == (0, {"lr": "0.05"})
    assert bare.tuning.taken_from == "Proto"


def test_a_winner_is_tested_as_it_was_searched(planned):
    """The quick budget gives Baseline++ another cosine_scale on Conv-4 alone."""
    text = (
        "options: {method: baselinepp, dataset: synthetic}\nranges: {backbone: [conv4, resnet12]}"
    )
    plan = planned(text, budget="quick")
    searched = plan.searches[0].evaluation_at({"backbone": "resnet12"})
    assert won(plan, backbone="resnet12").evaluations[0].trial.id == searched.trial.id


def test_flags_choose_what_is_searched(planned):
    assert tuned(planned(TABLE, overrides={"cosine_scale": 7}))["Cosine"] == (["lr"], 4)
    assert [x.trials for x in planned(TABLE, trials=9).searches] == [9] * 4
    assert tuned(planned(TABLE, trials=9))["Untuned"] is None
    ablation = planned(
        TABLE.replace("jitter: 0}", "rotation: 7}"), only={"rotation": 7, "shots": 1}
    )
    assert [x.name for x in ablation.searches] == ["Proto, 1-shot"]
    assert [x.row for x in ablation.manifest.selected().tables[0].cells] == ["Bare"]


def test_columns_that_differ_only_in_their_test_share_a_search(planned):
    assert len(planned("ranges: {lr: [1, 2]}\ncolumns: {test_shots: [1, 5]}").searches) == 1
    timed = planned("ranges: {lr: [1, 2]}\nmeasure: time")
    assert timed.searches[0].study == planned("ranges: {lr: [1, 2]}").searches[0].study
    assert won(timed, lr="2").evaluations[0].config.timed == "yes"


def test_parts_that_ran_apart_are_joined_but_never_the_seeds_of_two_winners(planned):
    def table(lr, **flags):
        text = "ranges: {lr: [1, 2]}\ncolumns: {shots: [5, 1]}"
        return won(planned(text, **flags), lr=lr).manifest.tables[0]

    joined = table("1", only={"shots": 5}).completed_by(table("2", only={"shots": 1}))
    assert [(x.options["lr"], bool(x.evaluations[0])) for x in joined.cells] == [(1, 1), (2, 1)]
    assert len(table("1").completed_by(table("1", seeds=3)).cells[0].evaluations) == 3
    assert len(table("1").completed_by(table("2", seeds=3)).cells[0].evaluations) == 1


@pytest.mark.parametrize("base", ["search.yaml", "results/search/search-best.yaml"])
def test_a_table_that_extends_a_search_or_its_winner_tunes_that_row_alone(planned, tmp_path, base):
    (tmp_path / "search.yaml").write_text(SEARCH)
    (tmp_path / "results/search").mkdir(parents=True)
    (tmp_path / "results/search/search-best.yaml").write_text(RELEASED_WINNER)
    plan = planned(f"extends: {base}\nrows: {{method: [protonet, baselinepp]}}")
    (table,) = plan.manifest.tables
    assert tuned(plan) == {"method=protonet": None, "method=baselinepp": (["lr"], 5)}
    assert (table.cells[0].options["lr"], table.cells[0].options["shots"]) == (3e-3, 1)
    assert not table.note and "lr" not in table.own_options
    rivals = planned(f"extends: {base}\nrows: {{method: [protonet]}}")
    assert tuned(rivals) == {"baselinepp": (["lr"], 5), "method=protonet": None}


@pytest.mark.parametrize(
    "change", ["columns: {method: [protonet, baselinepp]}", "options: {method: protonet}"]
)
def test_no_other_method_inherits_a_winners_values(planned, tmp_path, change):
    (tmp_path / "search.yaml").write_text(SEARCH)
    (tmp_path / "results/search").mkdir(parents=True)
    (winner := tmp_path / "results/search/search-best.yaml").write_text(RELEASED_WINNER)
    (table,) = planned(f"extends: {winner}\n{change}").manifest.tables
    assert all(list(x.tuning.ranges) == ["lr"] and not x.tuning.winner for x in table.cells)
    assert not table.note
    with pytest.raises(Refusal, match="tuned for another method than protonet"):
        orchestrator.plan_sweep(winner, overrides={"method": "protonet"})


def test_a_range_reaches_no_row_that_it_cannot_change(planned, weights):
    plan = planned(
        f"""
        options: {{method: protonet, backbone: "timm:{VIT}", image_size: 48}}
        ranges: {{lr: [0.1, 0.2], unfrozen_lr: [1e-4, 1e-6], jitter: [0, 0.2]}}
        rows:
          - {{label: frozen, options: {{adapter_width: 0}}}}
          - {{label: adapter}}
          - {{label: blocks, options: {{adapter_width: 0, unfrozen_blocks: 1}}}}
          - {{label: both, options: {{unfrozen_blocks: 1}}}}
        """
    )
    cells = {cell.row: cell for cell in plan.manifest.tables[0].cells}
    assert {row: x.tuning and set(x.tuning.ranges) for row, x in cells.items()} == {
        "frozen": None,
        "adapter": {"lr", "jitter"},
        "blocks": {"unfrozen_lr", "jitter"},
        "both": {"lr", "unfrozen_lr", "jitter"},
    }
    assert [x.rates for x in cells.values()] == [[], [3e-3], [1e-5], [3e-3]]
    assert {"lr", "optimizer", "train_episodes"} <= set(cells["frozen"].unread)


def test_a_released_winner_runs_alone_but_is_not_extended_without_its_search(planned, tmp_path):
    (tmp_path / "search-best.yaml").write_text(RELEASED_WINNER)
    assert orchestrator.plan_sweep("search-best.yaml").work.evaluations[0].config.lr == 0.04
    elsewhere = planned("extends: search-best.yaml\ncolumns: {ways: [2, 3]}")
    assert [each.config.lr for each in elsewhere.evaluations] == [0.04, 0.04]
    (tmp_path / "mine.yaml").rename(tmp_path / "ways.yaml")
    for base in ("search-best.yaml", "ways.yaml"):
        with pytest.raises(Refusal, match="no longer at"):
            planned(f"extends: {base}\nrows: {{method: [protonet]}}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("trials: 3\nrows: {method: [protonet]}", "no ranges"),
        ("rows: [{label: a, trials: 3}]", "no ranges"),
        ("rows: [{label: a, trials: -1}]", "from 0 to"),
        ("rows: [{label: a, ranges: {lr: 1}}]", "a list of choices"),
        ("rows: [{label: a, ranges: {epochs: [1, 2]}}]", "does not read epochs"),
        ("ranges: {lr: [1, 2]}\nrows: {lr: [1, 2]}", "a row or column sets it"),
        ("rows: [{label: a, ranges: {lr: [1, 2]}}]\ncolumns: {lr: [1]}", "both rows and columns"),
        ("columns: [{label: a, ranges: {lr: [1, 2]}}]", "is for rows"),
        ("rows: [{label: a, ranges: {lr: [1]}}, {label: a, ranges: {lr: [2]}}]", "two different"),
        (TABLE.replace("tuned_as: Proto", "tuned_as: Protto"), "'Proto'"),
        (TABLE.replace("tuned_as: Proto", "tuned_as: Untuned"), "no search of its own"),
        (TABLE.replace("tuned_as: Proto", "tuned_as: Bare"), "no search of its own"),
        (TABLE.replace("tuned_as: Proto", "tuned_as: Proto, trials: 2"), "is not searched"),
    ],
)
def test_bad_tuning_is_refused(planned, text, message):
    with pytest.raises(Refusal, match=message):
        planned(text)


@pytest.mark.parametrize(
    ("ranges", "asked", "expected"),
    [
        ("{lr: [0.1, 0.2], jitter: [0, 0.1], rotation: [0, 5]}", 6, 6),
        ("{width: {min: 4, max: 7}}", 9, 4),
        ("{width: {min: 4, max: 19, scale: log}}", 14, 14),
        ("{lr: {min: 0.1, max: 0.1035}}", 9, 5),
        ("{backbone: [conv4, resnet12], dropblock_rate: [0, 0.1, 0.2]}", 6, 4),
        ("{jitter: {min: 0, max: 1}}", 3, 3),
    ],
    ids=["choices", "integers", "nearly all", "rounded", "unread", "open"],
)
def test_no_combination_is_tried_twice_whatever_befalls_the_trials(
    planned, ranges, asked, expected
):
    (search,) = planned(f"trials: {asked}\nranges: {ranges}").searches
    rng, studies, trained = random.Random(asked), Studies(), []
    while trials_left(search, studies.trials(search.study, "mine")):
        with studies.open(search) as study:
            since = len(study.trials)
            at_once = min(3, trials_left(search, study.trials))
            for trial in [ask(study, search, since) for _ in range(at_once)]:
                trial.set_user_attr(TRIAL_ID, name := search.evaluation_at(trial.params).trial.id)
                fate = rng.choice(["ends", "ends", "ends", "lags", "fails", "is killed"])
                if fate == "fails":
                    trial.set_user_attr(FAILED, "planted")
                    study.tell(trial, state=TrialState.FAIL)
                elif fate == "lags" and trained:
                    study.tell(trial, state=TrialState.PRUNED)
                    trained.append(name)
                elif fate != "is killed":
                    study.tell(trial, rng.random())
                    trained.append(name)
    tuning = tuning_of(search, studies.trials(search.study, "mine"))
    assert len(trained) == len(set(trained)) == tuning.tried == expected
    assert (tuning.exhausted, bool(tuning.winner)) == (expected < asked, True)


def test_a_released_study_counts_its_repeats_once_and_a_shorter_search_only_its_share(planned):
    text = "ranges: {width: {min: 4, max: 11}}"
    (search,) = planned(text, trials=6).searches
    study = optuna.create_study(
        storage=Studies().storage, study_name=f"other-{search.study}", direction="maximize"
    )
    for width in (4, 5, 4, 6, 5, 7):
        study.enqueue_trial({"width": width}, {TRIAL_ID: str(width)})
        study.tell(study.ask(search.distributions), width)
    trials = Studies().trials(search.study, "mine")
    assert (trials_left(search, trials), tuning_of(search, trials).winner) == (2, {})
    shorter = tuning_of(planned(text, trials=3).searches[0], trials)
    assert (shorter.tried, shorter.winner) == (3, {"width": "6"})
