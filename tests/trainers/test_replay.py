"""The step as a graph, on the stand-in device, which really records it and replays it."""

import random
from itertools import count

import numpy as np
import pytest
import torch

from tests.encoders import RESNET, VIT
from tests.helpers import CPU, tiny
from tests.trials import STEPPING, VARIANTS, evaluate
from trainers import plugins
from trainers.device.graphs import WARM_UPS
from trainers.device.stand_in import DEVICE as GPU
from trainers.device.stand_in import stand_in
from trainers.device.stand_in_graphs import Tape
from trainers.device.torch_internals import TorchDispatchMode
from trainers.device.transfer import send
from trainers.errors import Paused, Refusal
from trainers.methods.protonet.learner import LEARNER as ProtoNet
from trainers.models import weights_of
from trainers.training import step_mode
from trainers.training.loop import Loop
from trainers.training.rehearsal import Scene, Verdict
from trainers.training.replay_check import replay_fault
from trainers.training.step_mode import rehearse_apart, why_not_declared

FASTER = Verdict("", eager_seconds=0.003, replayed_seconds=0.001)
CASES = {name: VARIANTS[name] for name in STEPPING} | {
    "several-episodes": {"optimizer": "nesterov", "weight_decay": 0.01, "meta_batch": 3},
    "uneven-batches": {"task": "classification", "batch_size": 11, "optimizer": "adamw"},
    "test-views": {"augment": "no", "optimizer": "sgd", "momentum": 0},
    "adapter": {"backbone": f"timm:{VIT}", "image_size": 64},
    "fine-tuned-vit": {"backbone": f"timm:{VIT}", "image_size": 64, "unfrozen_blocks": "all"},
    "fine-tuned-resnet": {"backbone": f"timm:{RESNET}", "image_size": 64, "unfrozen_blocks": 1},
    **{x: {"backbone": x, "width": 4} for x in ("resnet10", "resnet12", "resnet50", "wrn28_10")},
}
QUICK = ("protonet", "literal-reward", "several-episodes", "uneven-batches")


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in CASES]
)
def test_every_shipped_step_is_declared_fit_and_replays_exactly(case, synthetic):
    config = tiny(**CASES[case])
    assert why_not_declared(Loop.untrained(config, synthetic, CPU).learner) == ""
    assert replay_fault(config) == ""


def rebinding(self, loss, calls):
    self.mean = loss.detach() + getattr(self, "mean", 0)
    return loss + self.mean


def waking_late(self, loss, calls):
    self.calls = getattr(self, "calls", 0) + 1
    return loss * (2 if self.calls > 1000 else 1)


def taking_turns(self, loss, calls):
    if not hasattr(self, "pair"):
        self.pair = [torch.ones((), device=GPU) for _ in range(2)]
    return loss * self.pair[calls % 2]


FAULTS = {
    "copies from the host": [
        lambda self, loss, calls: loss * torch.ones(1).to(GPU)[0],
        lambda self, loss, calls: loss * send([1.0], GPU)[0],
        lambda self, loss, calls: loss.expand(2)[[0]].sum(),
    ],
    "makes the host wait": [
        lambda self, loss, calls: loss if loss > 0 else -loss,
        lambda self, loss, calls: loss[None][loss[None] > 0].sum(),
        lambda self, loss, calls: loss + 0 * loss.detach().to("cpu", non_blocking=True),
    ],
    "its operations change": [lambda self, loss, calls: loss.abs() if calls % 2 else loss.relu()],
    "a number from the host changes": [
        lambda self, loss, calls: loss * (1 + calls),
        lambda self, loss, calls: loss * torch.tensor(1.0 + calls),
    ],
    "a shape changes": [lambda self, loss, calls: loss.expand(1 + calls).mean()],
    "an address changes": [taking_turns],
    "draws on the host": [lambda self, loss, calls: loss * (2 if torch.rand(()) < 1e-9 else 1)],
    "state on the host, in self.calls": [waking_late],
    "state on the host, in self.mean": [rebinding],
    "in Python's generator": [lambda self, loss, calls: loss * (1 + (random.random() < 1e-9))],
    "in NumPy's generator": [lambda self, loss, calls: loss * (1 + (np.random.rand() < 1e-9))],
}


@pytest.mark.parametrize(("said", "fault"), [(x, fault) for x in FAULTS for fault in FAULTS[x]])
def test_a_planted_fault_is_caught_and_named(said, fault, monkeypatch):
    calls = count()

    def losses(self, episode):
        loss = next(self.parameters()).square().mean() * episode.views.images.mean().exp()
        return {"loss": fault(self, loss, next(calls))}

    monkeypatch.setattr(ProtoNet, "losses", losses)
    assert said in replay_fault(tiny(augment="no"))


def test_a_replay_that_differs_in_one_operation_is_caught(monkeypatch):
    replay = Tape.replay

    def without_the_optimiser(tape):
        tape.operations = [x for x in tape.operations if "_fused_" not in str(x.func)]
        replay(tape)

    monkeypatch.setattr(Tape, "replay", without_the_optimiser)
    assert "is not the eager step's" in replay_fault(tiny())


class Rehearsals(list):
    verdict = FASTER

    def __call__(self, scene):
        self.append(scene)
        return self.verdict


@pytest.fixture
def rehearsals(monkeypatch, tmp_path):
    """The stand-in's replay is no faster, so these verdicts are made up."""
    monkeypatch.setattr(step_mode, "LEAST_UPDATES", 2)
    monkeypatch.setattr(step_mode, "rehearse_apart", held := Rehearsals())
    monkeypatch.setattr(step_mode, "_code", lambda: str(tmp_path))
    return held


def mode_of(catalog, **options):
    with stand_in():
        loop = Loop.untrained(tiny(**options), catalog, GPU)
        loop.choose_step_mode()
    assert (loop.updater.graphs is None) == loop.step_mode.startswith("eager")
    return loop.step_mode


def trained(catalog, folder, device, eager, stop=None):
    """Its last update is short, and its rate changes at every one."""
    config = tiny(train_episodes=23, val_every=4, meta_batch=2, schedule="cosine", warmup=0.2)
    fresh = Loop.untrained(config, catalog, device)
    loop = Loop(fresh.learner, fresh.loader, folder / "c.pt", eager=eager)

    def report(point):
        if point["step"] == stop:
            raise Paused

    try:
        loop.run(lambda: loop.state.step, report)
    except Paused:
        return None
    return loop, weights_of(loop.learner)


def test_checkpoints_pass_between_the_eager_step_and_the_replay(rehearsals, synthetic, tmp_path):
    with stand_in():
        whole, expected = trained(synthetic, tmp_path / "whole", GPU, eager=True)
        assert (whole.step_mode, rehearsals) == ("eager", [])
        for first in (True, False):
            trained(synthetic, tmp_path / str(first), GPU, eager=first, stop=10)
            loop, found = trained(synthetic, tmp_path / str(first), GPU, eager=not first)
            assert loop.state.resumed
            assert loop.step_mode == ("CUDA graph" if first else "eager")
            assert not first or loop.updater.graphs.replays > 4
            assert loop.state.history == whole.state.history
            torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_checkpoints_pass_between_a_cpu_and_a_gpu(rehearsals, synthetic, tmp_path):
    whole, _ = trained(synthetic, tmp_path / "whole", CPU, eager=False)
    trained(synthetic, tmp_path, CPU, eager=False, stop=4)
    with stand_in():
        trained(synthetic, tmp_path, GPU, eager=False, stop=18)
    loop, _ = trained(synthetic, tmp_path, CPU, eager=False)
    assert (loop.step_mode, loop.optimiser.param_groups[0]["fused"]) == ("eager", None)
    losses = [[point["loss"] for point in each.state.history] for each in (loop, whole)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_the_record_says_how_a_trial_stepped_and_its_id_does_not(rehearsals, synthetic, tmp_path):
    config = tiny(train_episodes=6, val_every=6)
    with stand_in():
        _, training = evaluate(config, synthetic, tmp_path / "gpu", GPU)
    _, on_the_cpu = evaluate(config, synthetic, tmp_path / "cpu")
    assert (training.step_mode, on_the_cpu.step_mode) == ("CUDA graph", "eager")
    assert training.trial_id == on_the_cpu.trial_id


class Counting(TorchDispatchMode):
    operations = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.operations += getattr(result, "is_meta", False) and not func.is_view
        return result


def test_a_replayed_step_runs_no_python_of_the_method_and_few_operations(synthetic):
    with stand_in() as device:
        loop = Loop.untrained(tiny(train_episodes=99), synthetic, GPU)
        loop.updater.replay()
        for _ in range(WARM_UPS + 2):
            loop.advance()
        loop.learner.losses = None
        device.waits.clear()
        with Counting() as counted:
            terms = loop.advance()
        # Two to fetch, two to copy in, the rate, and a copy of each term.
        assert (counted.operations, device.waits) == (5 + len(terms), [])


@pytest.mark.parametrize(
    ("verdict", "mode", "kept"),
    [
        (FASTER, "CUDA graph", True),
        (Verdict("", 0.001, 0.003), "eager: a replay took 3.0 ms, against 1.0", True),
        (Verdict("it differs"), "eager: it differs", True),
        (Verdict("CUDA out of memory"), "eager: the GPU had no room for a rehearsal", False),
    ],
)
def test_only_a_good_verdict_allows_a_replay(verdict, mode, kept, rehearsals, synthetic):
    rehearsals.verdict = verdict
    assert mode_of(synthetic) == mode_of(synthetic, seed=1, lr=0.1, train_episodes=9) == mode
    assert len(rehearsals) == (1 if kept else 2)


def test_another_step_or_machine_is_rehearsed_afresh(rehearsals, synthetic, monkeypatch):
    others = [{}, {"shots": 1}, {"width": 4}, {"optimizer": "sgd"}, {"weight_decay": 0.1}]
    for options in [*others, {"weight_decay": 0.2}]:
        mode_of(synthetic, **options)
    assert len(rehearsals) == len(others)
    monkeypatch.setattr("platform.node", lambda: "another")
    mode_of(synthetic)
    assert len(rehearsals) == len(others) + 1


def test_some_steps_are_not_even_rehearsed(rehearsals, synthetic, monkeypatch):
    assert mode_of(synthetic, train_episodes=1) == "eager: it has fewer than 2 updates"
    assert "a table of times" in mode_of(synthetic, timed="yes")
    monkeypatch.setattr(ProtoNet, "why_not_captured", lambda self: "it counts")
    assert mode_of(synthetic) == "eager: it counts"
    monkeypatch.setenv("FEWSHOT_REPLAY", "0")
    assert mode_of(synthetic) == "eager: FEWSHOT_REPLAY=0"
    monkeypatch.setenv("FEWSHOT_REPLAY", "off")
    with pytest.raises(Refusal, match="must be 0 or 1"):
        mode_of(synthetic)
    assert rehearsals == []


PLUGIN = """
import os
from dataclasses import dataclass
from trainers.backbones.conv4 import Conv4
from trainers.methods.protonet.config import CONFIG
from trainers.methods.protonet.learner import LEARNER

calls = 0

def config(name):
    body = {"method": name, "__module__": __name__}
    return dataclass(frozen=True, kw_only=True)(type(name, (CONFIG,), body))

class Declared(LEARNER):
    def why_not_captured(self):
        return None

class Heir(Declared):
    pass

class Mistaken(LEARNER):
    why_not_captured = Declared.why_not_captured

    def losses(self, episode):
        global calls
        calls += 1
        return super().losses(episode)

class Crashing(LEARNER):
    def losses(self, episode):
        os._exit(3)

class Silent(Conv4):
    pass

class Fit(Conv4):
    why_not_captured = Declared.why_not_captured

METHODS = {config(x.__name__.lower()): x for x in (Declared, Heir, Mistaken, Crashing)}
BACKBONES = {"silent": Silent, "fit": Fit}
"""


@pytest.fixture
def plugin(own_plugins, tmp_path):
    (tmp_path / "replayed.py").write_text(PLUGIN)
    plugins.load("replayed", tmp_path)


def test_a_plugin_is_eager_unless_its_own_class_declares_it_fit(plugin, rehearsals, synthetic):
    assert "Heir does not define why_not_captured" in mode_of(synthetic, method="heir")
    assert "Silent does not" in mode_of(synthetic, backbone="silent")
    assert "Silent does not" in mode_of(synthetic, method="declared", backbone="silent")
    assert rehearsals == []
    assert mode_of(synthetic, method="declared", backbone="fit") == "CUDA graph"


def test_a_plugin_that_declares_itself_fit_by_mistake_is_caught(plugin):
    assert replay_fault(tiny("mistaken")) == "it keeps state on the host, in replayed.calls"


def apart(method, catalog):
    with stand_in():
        loop = Loop.untrained(tiny(method), catalog, GPU)
        return rehearse_apart(Scene.of(loop.learner, loop.loader))


def test_a_plugin_is_rehearsed_and_timed_in_another_process(plugin, synthetic):
    fault, eager_seconds, replayed_seconds = apart("declared", synthetic)
    assert (fault, eager_seconds > 0, replayed_seconds > 0) == ("", True, True)


@pytest.mark.slow
def test_a_rehearsal_that_dies_or_hangs_is_only_a_bad_verdict(plugin, synthetic, monkeypatch):
    assert apart("crashing", synthetic).fault.startswith("the rehearsal ended with status 3")
    monkeypatch.setattr(step_mode, "REHEARSAL_SECONDS", 0.01)
    assert "was stopped" in apart("declared", synthetic).fault
