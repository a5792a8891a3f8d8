from dataclasses import dataclass, replace
from typing import get_args

import pytest

from tests.trials import TRAINED
from trainers.methods import config_class, make_config
from trainers.methods.protonet.config import ProtoNetConfig
from trainers.options import Role, option, options_of
from trainers.storage.identity import Evaluation


def evaluation(method, fingerprint="data", **options):
    return Evaluation(make_config({"method": method, **options}), fingerprint)


@pytest.mark.parametrize(
    ("method", "trial_id", "evaluation_id"),
    [
        ("protonet", "b7ba691c1070daad", "49fd0aa066cd888a"),
        ("fewxat", "b0e0cd9361bbdf6c", "b82edaba62200328"),
        ("comet", "4892b495c55eb48e", "c04647db6a72baf6"),
        ("incopon", "c8e867c3a19d9476", "e69318b359f55865"),
    ],
)
def test_ids_are_pinned(method, trial_id, evaluation_id):
    """Users' stores are found by these. They change only with a default or a revision."""
    assert (evaluation(method).trial.id, evaluation(method).id) == (trial_id, evaluation_id)


def test_the_map_agent_keeps_its_released_ids():
    released = evaluation("fewxat", agent="map")
    assert (released.trial.id, released.id) == ("d3d702fb8c9b80be", "77fcff22d3b0bcd5")


def another_value(declared):
    choices = [each for each in get_args(declared.kind) if isinstance(each, str)]
    if choices:
        return next((each for each in choices if each != declared.default), declared.default)
    whole = int in (declared.kind, *get_args(declared.kind))
    return (declared.default or 6) + 1 if whole else (declared.default or 1) / 2


@pytest.mark.parametrize("method", TRAINED)
def test_each_option_reaches_the_ids_that_its_role_says(method):
    usual = evaluation(method)
    for name, declared in options_of(config_class(method)).items():
        # Their values are no numbers, or they count only with others. Each has a test of its own.
        if name in (
            "init",
            "milestones",
            "test_dataset",
            "patches",
            "patch_options",
            "teacher",
        ) or (name.endswith("_ways") and usual.config.has_fixed_ways):
            continue
        if name == "dataset" or (value := another_value(declared)) == declared.default:
            continue
        if name == "test_classes" or (name == "task" and not usual.config.can_classify):
            continue
        changed = evaluation(method, **{name: value})
        # test_pinned.py shows that these are truly unread. One may still train an earlier stage.
        unread = all(name in x.unread() or name not in x.values() for x in usual.config.every_stage)
        role = Role.RESOURCE if unread else declared.spec.role
        assert (changed.trial.id != usual.trial.id) == (role is Role.TRAINING), name
        assert (changed.id != usual.id) == (role is not Role.RESOURCE), name


def test_each_task_reads_only_its_own_options():
    def changes_the_id(name, value, **options):
        return (
            evaluation("fewxat", **options, **{name: value}).id
            != evaluation("fewxat", **options).id
        )

    for name in ("epochs", "batch_size"):
        assert changes_the_id(name, 7, task="classification") and not changes_the_id(name, 7)
    for name in ("shots", "train_episodes", "test_episodes"):
        assert changes_the_id(name, 7) and not changes_the_id(name, 7, task="classification")
    assert changes_the_id("device", "cuda", timed="yes")
    assert changes_the_id("other_load", 1, timed="yes") and not changes_the_id("other_load", 1)


def test_data_counts_by_content_and_not_by_name():
    assert evaluation("protonet", dataset="elsewhere").id == evaluation("protonet").id
    assert evaluation("protonet", "other data").trial.id != evaluation("protonet").trial.id


def test_spelling_and_unread_options_change_nothing():
    assert evaluation("fewxat", lr="1e-3", alpha="2", shots="5.0").id == evaluation("fewxat").id
    assert evaluation("fewxat", beta="-0", temperature=1).id == evaluation("fewxat", beta=0).id


def test_without_augmentation_its_strengths_change_nothing():
    plain = {"agent": "dense", "augment": "no"}
    strengths = {"min_crop": 0.5, "agent_min_crop": 0.5, "jitter": 0, "rotation": 9}
    assert evaluation("fewxat", **plain, **strengths).id == evaluation("fewxat", **plain).id
    assert evaluation("fewxat", **plain).id != evaluation("fewxat", agent="dense").id


def test_second_stages_chain_from_the_first():
    incopon = evaluation("incopon", detector_ratio=2, weighting="equal", test_episodes=9)
    assert incopon.trial.parent.id == evaluation("comet").trial.id
    assert (
        evaluation("fewxat", retrain_ratio=2).trial.parent.id == evaluation("fewxat_agent").trial.id
    )


def test_a_raised_revision_reaches_later_stages(monkeypatch):
    before = evaluation("incopon").trial.id, evaluation("fewxat").trial.id
    monkeypatch.setattr(config_class("comet"), "revision", 99)
    assert evaluation("incopon").trial.id != before[0]
    assert evaluation("fewxat").trial.id == before[1]
    monkeypatch.setattr("trainers.storage.identity.SHARED_REVISION", 99)
    assert evaluation("fewxat").trial.id != before[1]


def test_a_later_option_is_left_out_at_its_frozen_value_and_not_at_its_default():
    @dataclass(frozen=True, kw_only=True)
    class Later(ProtoNetConfig):
        decay: float = option(0.1, "added later", omitted_at=0.0)

    assert Evaluation(Later(), "data").id != evaluation("protonet").id
    assert Evaluation(replace(Later(), decay=0), "data").id == evaluation("protonet").id
