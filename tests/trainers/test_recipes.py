"""Optimisers, schedules, and starting from a user's own weights."""

import re
from dataclasses import replace

import pytest
import torch
from easyfsl.modules import feat_resnet12
from torch.optim import lr_scheduler

from tests.helpers import interrupted, tiny
from tests.trials import STEPPING, VARIANTS, evaluate
from trainers.backbones import backbone
from trainers.backbones.initial_weights import start_from
from trainers.contract import new_loop
from trainers.errors import Refusal
from trainers.methods import build_learner, make_config
from trainers.models import load_model, save_model
from trainers.storage.identity import Evaluation
from trainers.training.optimiser import rate_at


def trial_id(**options):
    return Evaluation(tiny(**options), "data").trial.id


@pytest.mark.parametrize(
    ("options", "scheduler"),
    [
        ({"schedule": "cosine"}, lambda x: lr_scheduler.CosineAnnealingLR(x, 20)),
        ({"schedule": "steps"}, lambda x: lr_scheduler.MultiStepLR(x, [12, 16], 0.1)),
        (
            {"schedule": "steps", "milestones": "0.5", "lr_decay": 0.2},
            lambda x: lr_scheduler.MultiStepLR(x, [10], 0.2),
        ),
        ({"warmup": 0.2}, lambda x: lr_scheduler.LinearLR(x, 1 / 5, total_iters=4)),
    ],
    ids=["cosine", "steps", "own steps", "warm-up"],
)
def test_a_schedule_is_pytorchs(options, scheduler):
    config = tiny(train_episodes=20, lr=0.5, **options)
    theirs = scheduler(optimiser := torch.optim.SGD([torch.zeros(1)], 0.5))
    for step in range(20):
        assert rate_at(config, step) == pytest.approx(theirs.get_last_lr()[0]), step
        optimiser.step()
        theirs.step()


@pytest.mark.parametrize(("name", "kind"), [("sgd", torch.optim.SGD), ("adamw", torch.optim.AdamW)])
def test_the_loop_follows_the_recipe_and_new_layers_learn_faster(name, kind, tmp_path):
    recipe = {"optimizer": name, "weight_decay": 0.01, "finetune_lr": 0.02, "warmup": 0.5}
    loop = new_loop(tiny("meta_baseline", **recipe), tmp_path)
    loop.advance()
    groups = {len(x["params"]) == 1: x for x in loop.optimiser.param_groups}
    assert type(loop.optimiser) is kind
    assert (groups[False]["lr"], groups[True]["lr"]) == pytest.approx((0.01, 0.1))
    assert (groups[False]["weight_decay"], groups[False].get("momentum", 0.9)) == (0.01, 0.9)


def test_a_scheduled_trial_with_dropblock_resumes_exactly(synthetic, tmp_path):
    config = tiny(optimizer="sgd", schedule="cosine", warmup=0.25, backbone="resnet12", width=4)
    interrupted(config, synthetic, tmp_path / "cut", "protonet")
    resumed, whole = (evaluate(config, synthetic, tmp_path / x)[1] for x in ("cut", "whole"))
    assert resumed.resumed
    assert resumed.history == whole.history


def test_an_option_of_the_recipe_counts_only_where_it_acts():
    assert trial_id(momentum=0.5, milestones="0.5", lr_decay=0.5) == trial_id()
    assert trial_id(optimizer="sgd", momentum=0.5) != trial_id(optimizer="sgd")
    ids = [trial_id(schedule="steps", milestones=x) for x in ("0.5,0.9", ".90 .5", "0.5")]
    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("milestones", ["60,80", "half", ",", "0", "nan"])
def test_milestones_are_shares(milestones):
    with pytest.raises(Refusal, match="between 0 and 1"):
        tiny(milestones=milestones)


def test_making_a_config_reads_no_file_and_asks_no_device():
    gone = "/nowhere/best.pt@0123456789abcdef"
    assert make_config({"method": "protonet", "init": gone}).init == gone
    for unsettled in ({"init": __file__}, {"precision": "auto"}):
        with pytest.raises(Refusal, match="depend on the machine"):
            make_config({"method": "protonet", **unsettled})


@pytest.mark.parametrize(
    ("name", "weights"),
    [
        ("resnet12", 12_424_320),
        ("resnet12_narrow", 7_996_800),
        ("resnet18", 11_168_832),
        ("wrn28_10", 36_472_784),
    ],
)
def test_a_backbone_has_its_usual_number_of_weights(name, weights):
    with torch.device("meta"):
        encoder = backbone(tiny(backbone=name, width=64)).encoder()
    assert sum(each.numel() for each in encoder.parameters()) == weights


def test_resnet12_takes_another_projects_weights_and_then_computes_the_same(tmp_path):
    torch.manual_seed(0)
    theirs, images = feat_resnet12(), torch.randn(2, 3, 32, 32)
    theirs(images)  # Gives it batch statistics.
    head = {"fc.weight": torch.zeros(64, 640), "fc.bias": torch.zeros(64)}
    torch.save({"epoch": 3, "model": theirs.state_dict() | head}, tmp_path / "theirs.pth")
    config = tiny(backbone="resnet12", width=64, init=str(tmp_path / "theirs.pth"))
    start_from(config.init, [ours := backbone(config).encoder()])
    torch.testing.assert_close(ours.eval()(images), theirs.eval()(images))


@pytest.fixture
def model(tmp_path):
    loop = new_loop(tiny(), tmp_path)
    loop.advance()
    save_model(tmp_path / "mine.pt", loop.learner, ())
    return tmp_path / "mine.pt"


@pytest.mark.parametrize("name", ["random_patches", "maml", "relationnet", "comet-distinct", "frn"])
def test_every_copy_of_the_backbone_starts_from_init(name, model, synthetic, tmp_path):
    config = tiny(**VARIANTS[name], init=str(model), lr=1e-12, image_size=48, train_episodes=1)
    record, _ = evaluate(config, synthetic, tmp_path)
    given = list(load_model(model).parameters())
    model.unlink()
    for copy in load_model(tmp_path / record.trial_id / "model.pt").backbone_copies():
        torch.testing.assert_close(list(copy.parameters()), given)


def test_the_id_follows_the_weights_and_not_their_path(model, synthetic, tmp_path):
    before = trial_id(init=str(model))
    moved = model.rename(tmp_path / "an @ in the name.pt")
    assert trial_id(init=str(moved)) == before != trial_id()
    planned = tiny(init=str(moved))
    torch.save(load_model(moved).state_dict(), moved)
    assert trial_id(init=str(moved)) != before
    with pytest.raises(Refusal, match="has changed since"):
        evaluate(planned, synthetic, tmp_path)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, {"width": 16}, "where the backbone has a weight of shape [16, 3, 3, 3]"),
        (b"some text", {}, "not a file of tensors"),
        (b"", {}, "not a file of tensors"),
        ([1, 2], {}, "has 0 tensors, and the backbone 20"),
        (torch.nn.ReLU(), {}, "not a file of tensors"),
    ],
)
def test_weights_that_do_not_fit_are_refused(model, content, options, message):
    if isinstance(content, bytes):
        model.write_bytes(content)
    elif content is not None:
        torch.save(content, model)
    config = tiny(init=str(model), **options)
    with pytest.raises(Refusal, match=re.escape(message)):
        start_from(config.init, [backbone(config).encoder()])
    with pytest.raises(Refusal, match="Cannot read"):
        tiny(init=f"{model}x")


def test_nesterovs_momentum_is_pytorchs(tmp_path):
    plain, ahead = (new_loop(tiny(optimizer=name), tmp_path) for name in ("sgd", "nesterov"))
    start = next(plain.learner.parameters()).detach().clone()
    plain.advance(), ahead.advance()
    moves = [next(each.learner.parameters()).detach() - start for each in (plain, ahead)]
    torch.testing.assert_close(moves[1], 1.9 * moves[0], atol=1e-7, rtol=1e-2)


@pytest.mark.parametrize("name", STEPPING)
def test_label_smoothing_changes_the_loss_of_whatever_reads_it(name, tmp_path):
    configs = [tiny(**VARIANTS[name], label_smoothing=each) for each in (0, 0.5)]
    losses = [new_loop(each, tmp_path).advance()["loss"].item() for each in configs]
    # The last two only find places, for a stage that does classify.
    assert (losses[0] == losses[1]) == (name in ("relationnet", "incopon", "dense-agent"))
    assert configs[1].reads("label_smoothing") == (name != "relationnet")


def test_a_length_in_epochs_counts_each_stages_own_images(synthetic, tmp_path):
    config = tiny("meta_baseline", train_epochs=2, pretrain_ratio=3, batch_size=60)
    evaluation = Evaluation.on(config, {"synthetic": synthetic})
    # 1,920 base images, in batches of 60 and in episodes of 8, of which it trains half.
    assert [each.config.steps for each in evaluation.trial.chain] == [192, 240]
    assert make_config(evaluation.config.values()) == evaluation.config
    own = Evaluation.on(replace(config, pretrain_epochs=1), {"synthetic": synthetic})
    assert [each.config.steps for each in own.trial.chain] == [32, 240]
    with pytest.raises(ValueError, match="needs the data"):
        evaluate(config, synthetic, tmp_path)


def test_any_method_may_take_several_episodes_an_update(tmp_path):
    loop = new_loop(tiny(meta_batch=3), tmp_path)
    loop.advance()
    assert loop.state.step == 3
    assert {each["step"].item() for each in loop.optimiser.state.values()} == {1}


def test_validation_may_have_other_shots(synthetic, tmp_path):
    frozen = {"lr": 1e-30, "val_episodes": 40, "train_episodes": 1}
    accuracies = [
        evaluate(tiny(**frozen, **options), synthetic, tmp_path)[0].val_accuracy
        for options in ({"val_shots": 1}, {"val_shots": 2}, {}, {"val_shots": 20})
    ]
    assert accuracies[0] != accuracies[1] == accuracies[2] != accuracies[3]
    assert trial_id(val_shots=2) == trial_id()


@pytest.mark.parametrize(("rate", "same"), [(0, True), (0.3, False)])
def test_dropblocks_rate_is_an_option(rate, same):
    encoder = backbone(tiny(backbone="resnet12", dropblock_rate=rate)).encoder()
    images = torch.randn(4, 3, 32, 32)
    assert torch.equal(encoder(images), encoder(images)) == same


def test_maml_may_take_other_inner_steps_in_the_test():
    support, queries = torch.randn(1, 2, 2, 32, 32, 3), torch.randn(1, 4, 32, 32, 3)

    def logits(training, **options):
        torch.manual_seed(0)
        return build_learner(tiny("maml", **options), 0).train(training).score(support, queries)

    both = {"inner_steps": 1, "test_inner_steps": 3}
    torch.testing.assert_close(logits(False, **both), logits(False, inner_steps=3))
    torch.testing.assert_close(logits(True, **both), logits(True, inner_steps=1))
    assert trial_id(method="maml", **both) == trial_id(method="maml", inner_steps=1)


@pytest.mark.parametrize("method", ["frn", "meta_baseline"])
def test_a_random_backbone_learns_at_lr_and_its_records_say_so(method, synthetic, tmp_path):
    config = tiny(method, optimizer="sgd", lr=0.1, pretrain_ratio=0)
    scored, trained = evaluate(config, synthetic, tmp_path)
    assert {point["learning_rate"] for point in trained.history} == {0.1}
    assert scored.options["finetune_lr"] == 0.1
    assert replace(config, lr=0.05).stage_lr == 0.05
