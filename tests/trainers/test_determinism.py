"""A GPU's kernels are the deterministic ones, and the stand-in lacks those that CUDA lacks."""

import pytest
import torch
from torch.nn import functional as F

from tests.helpers import CPU, tiny
from trainers.device.determinism import refused_operation
from trainers.device.stand_in import DEVICE as GPU
from trainers.device.stand_in import stand_in
from trainers.methods.protonet.learner import LEARNER as ProtoNet
from trainers.training.loop import Loop
from trainers.training.replay_check import replay_fault

LACKING = {
    "adaptive_max_pool2d_backward": lambda maps: F.adaptive_max_pool2d(maps, 1),
    "_adaptive_avg_pool2d_backward": lambda maps: F.adaptive_avg_pool2d(maps, 2),
    "upsample_bicubic2d_backward": lambda maps: F.interpolate(maps, 5, mode="bicubic"),
    "grid_sampler_2d_backward": lambda maps: F.grid_sample(
        maps, maps.new_zeros(len(maps), 1, 1, 2), align_corners=False
    ),
    "": lambda maps: F.adaptive_avg_pool2d(maps, 1),
}


def plant(monkeypatch, layer):
    def losses(self, episode):
        return {"loss": layer(next(self.parameters())).square().mean()}

    monkeypatch.setattr(ProtoNet, "losses", losses)


@pytest.mark.parametrize("operation", LACKING)
def test_a_step_with_no_deterministic_kernel_trains_and_names_it(operation, synthetic, monkeypatch):
    plant(monkeypatch, LACKING[operation])
    on_the_cpu = Loop.untrained(tiny(), synthetic, CPU)
    expected = [on_the_cpu.advance()["loss"].item() for _ in range(3)]
    with stand_in():
        loop = Loop.untrained(tiny(), synthetic, GPU)
        assert [loop.advance()["loss"].item() for _ in range(3)] == pytest.approx(expected, 1e-4)
    # Some releases of PyTorch interpolate by other operations when they must be deterministic.
    allowed = {operation, ""} if "upsample" in operation else {operation}
    assert loop.nondeterministic in allowed
    assert on_the_cpu.nondeterministic == ""


def test_such_a_step_is_never_replayed(monkeypatch):
    plant(monkeypatch, LACKING["grid_sampler_2d_backward"])
    assert replay_fault(tiny()).startswith("grid_sampler_2d_backward is not deterministic")


def test_only_a_gpus_step_is_strict_and_the_callers_setting_is_restored(synthetic, monkeypatch):
    modes = []
    plant(monkeypatch, lambda maps: modes.append(torch.get_deterministic_debug_mode()) or maps)
    Loop.untrained(tiny(), synthetic, CPU).advance()
    with stand_in():
        Loop.untrained(tiny(), synthetic, GPU).advance()
    assert [*modes, torch.get_deterministic_debug_mode()] == [0, 2, 0]


def test_pytorchs_own_refusal_is_recognised_and_no_other_error():
    torch.set_deterministic_debug_mode("error")
    try:
        with pytest.raises(RuntimeError) as refusal:
            torch.zeros(2).put_(torch.tensor([0]), torch.ones(1))
    finally:
        torch.set_deterministic_debug_mode("default")
    assert refused_operation(refusal.value) == "put_"
    assert refused_operation(RuntimeError("CUDA out of memory")) == ""
