"""A GPU as nearly as a machine without one allows: a stand-in device, and a driver that is old."""

import re
import shutil
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from tests.helpers import CPU, TINY, fewshot, python, tiny
from tests.trials import STEPPING, TRAINED, VARIANTS
from trainers import contract
from trainers.data.episodes import fixed_episodes
from trainers.device.cuda_check import remedy
from trainers.device.stand_in import DEVICE as GPU
from trainers.device.stand_in import WrongDevice, stand_in
from trainers.device.torch_internals import TorchDispatchMode
from trainers.methods.protonet.learner import LEARNER as ProtoNet
from trainers.scoring.accuracy import count_correct, scoring
from trainers.scoring.batches import IMAGES_A_BATCH, image_batches
from trainers.training.device_checks import disagreement
from trainers.training.loop import Loop
from trainers.training.memory_probe import memory_of
from trainers.training.pace_probe import seconds_a_call


class MixesInItsBackwardPass(torch.autograd.Function):
    @staticmethod
    def forward(context, loss):
        return loss.clone()

    @staticmethod
    def backward(context, gradient):
        return (gradient * torch.ones(1)).sum()


def plant(monkeypatch, fault):
    sound = ProtoNet.losses
    monkeypatch.setattr(ProtoNet, "losses", lambda *given: {"loss": fault(sound(*given)["loss"])})


@pytest.mark.parametrize(
    "fault",
    [
        lambda loss: (loss * torch.ones(2)).sum(),
        lambda loss: loss + torch.ones(2)[torch.zeros(1, dtype=int, device=loss.device)].sum(),
        lambda loss: loss + torch.rand((), generator=torch.Generator(), device=loss.device),
        MixesInItsBackwardPass.apply,
    ],
    ids=["a tensor of the host", "indices on the device", "the host's generator", "backward"],
)
def test_the_stand_in_catches_a_planted_fault_that_the_cpu_hides(fault, monkeypatch, tmp_path):
    plant(monkeypatch, fault)
    assert contract.new_loop(tiny(), tmp_path).advance()["loss"].isfinite()
    with pytest.raises(WrongDevice):
        contract.a_step_leaves_no_tensor_on_the_host(tiny(), tmp_path)


@pytest.mark.parametrize(
    "waiting",
    [
        lambda x: x.sum().item(),
        lambda x: x.cpu(),
        lambda x: x[x > 0],
        lambda x: x[[0]],
        lambda x: x.nonzero(),
        lambda x: x.new_tensor([1.0]),
        lambda x: torch.ones(2).to(x.device),
    ],
)
def test_the_stand_in_counts_each_way_of_making_the_host_wait(waiting):
    with stand_in() as device:
        there = torch.ones(2).to(GPU, non_blocking=True) * 2
        assert device.waits == []
        waiting(there)
        assert len(device.waits) == 1


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=() if x in TRAINED else pytest.mark.slow) for x in STEPPING]
)
def test_the_host_never_waits_between_two_points_of_a_curve(name, tmp_path):
    with stand_in() as device:
        loop = contract.new_loop(tiny(**VARIANTS[name], train_episodes=99), tmp_path, GPU)
        loop.advance()
        device.waits.clear()
        loop.advance()
        assert device.waits == []


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=() if x in ("fewxat_agent", "joint-locator") else pytest.mark.slow)
        for x in STEPPING
    ],
)
def test_the_doctor_finds_a_sound_device_sound(name):
    with stand_in():
        assert disagreement(VARIANTS[name], GPU) == ""


@pytest.mark.parametrize("name", ["protonet", "fewxat", "comet", "joint-locator", "frn"])
def test_a_validation_waits_once_and_counts_as_the_cpus_smaller_batches_do(name, synthetic):
    config = tiny(**VARIANTS[name], ways=5, queries=6)
    episodes = fixed_episodes(synthetic, "validation", 12, 5, 4)
    loop = Loop.untrained(config, synthetic, CPU)
    expected = count_correct(loop.learner, loop.loader, episodes, 2)
    assert image_batches(config, GPU).most > image_batches(config, CPU).most
    with stand_in() as device:
        loop = Loop.untrained(config, synthetic, GPU)
        device.waits.clear()
        assert count_correct(loop.learner, loop.loader, episodes, 2) == expected
        assert len(device.waits) == 1


def test_a_slow_first_call_is_not_taken_for_the_pace(monkeypatch):
    clock, lengths = [0.0], iter([5.8, 0.06, 0.3, 0.06, 0.06, 0.06])
    monkeypatch.setattr(
        "trainers.training.pace_probe.time", SimpleNamespace(monotonic=lambda: sum(clock))
    )
    assert seconds_a_call(lambda: clock.append(next(lengths)), CPU) == pytest.approx(0.06)


class WrongArithmetic(TorchDispatchMode):
    def __init__(self, operation):
        super().__init__()
        self.operation = operation

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        return result * 1.5 if func is self.operation and result.is_meta else result


@pytest.mark.parametrize(
    ("operation", "said"),
    [
        (torch.ops.aten._log_softmax.default, "its losses are"),
        (torch.ops.aten.threshold_backward.default, "its gradient is"),
    ],
    ids=["forward", "backward"],
)
def test_the_doctor_finds_wrong_arithmetic(operation, said):
    with stand_in(), WrongArithmetic(operation):
        assert said in disagreement({"method": "protonet"}, GPU)


def test_the_doctor_prints_a_speed_or_what_failed(tmp_path, monkeypatch):
    command = ["doctor", "protonet", "--device=cpu"]
    assert re.search(r"protonet +\d+\.\d+ +runs", fewshot(tmp_path, *command).stdout)
    plant(monkeypatch, lambda loss: loss * torch.nan)
    assert "FAILED: Diverged" in fewshot(tmp_path, *command, status=1).stdout
    assert "Did you mean 'protonet'" in fewshot(tmp_path, "doctor", "protnet", status=2).stderr


@pytest.mark.slow
def test_the_doctor_passes_every_method_with_no_ray(tmp_path):
    said = python(tmp_path, "-X", "importtime", "-m", "trainers.doctor")
    assert {line.split()[0] for line in said.stdout.splitlines()[2:]} == set(TRAINED) & set(
        STEPPING
    )
    assert re.search(r"\| +torch$", said.stderr, re.M)
    assert not re.search(r"\| +(ray|mlflow)$", said.stderr, re.M)


@pytest.mark.parametrize(
    "name", ["protonet", pytest.param("comet-distinct", marks=pytest.mark.slow)]
)
def test_the_estimate_of_memory_is_near_what_the_allocator_saw(name, synthetic, tmp_path):
    config = tiny(**VARIANTS[name], width=16, image_size=48, ways=5, queries=10)
    loop = contract.new_loop(config, tmp_path, CPU)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as seen:
        loop.advance()
        with scoring(loop.learner):
            loop.learner.embed(loop.loader.test_views(np.zeros(IMAGES_A_BATCH, int)))
    held = peak = 0
    for event in sorted(seen.events(), key=lambda event: event.time_range.start):
        held += event.self_cpu_memory_usage
        peak = max(peak, held)
    assert memory_of(config, synthetic).eager == pytest.approx(peak, rel=0.25)
    assert memory_of(replace(config, queries=22), synthetic).eager > 1.7 * peak


@pytest.mark.parametrize("method", ["random_patches", "fewxat_agent"])
def test_memory_is_estimated_in_bfloat16_and_where_a_test_reads_values(method, synthetic):
    assert memory_of(tiny(method, precision="bfloat16"), synthetic).eager > 100_000


def test_a_graphs_memory_comes_on_top_of_what_runs_beside_it(synthetic):
    def memory(**options):
        return memory_of(tiny(ways=5, queries=20, **options), synthetic)

    short, long = memory(train_episodes=100), memory(train_episodes=2000)
    assert short == (long.eager, None)
    # Scoring keeps no activations, but a second graph's warm-up does.
    assert 1.05 < long.replayed / long.eager < 1.5
    assert memory(train_episodes=2000, meta_batch=2).replayed / long.eager == pytest.approx(2, 0.02)


# A driver of 2020 with one card, as NVIDIA's two libraries would report it.
OLD_DRIVER = """
int nvmlInit(void) { return 0; }
int nvmlDeviceGetCount_v2(int *count) { *count = 1; return 0; }
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 11000; return 0; }
"""


@pytest.fixture(scope="module")
def old_driver(tmp_path_factory):
    if not (shutil.which("cc") and torch.version.cuda):
        pytest.skip("needs a C compiler, and a CUDA build of torch")
    folder = tmp_path_factory.mktemp("driver")
    for library in ("libnvidia-ml.so.1", "libcuda.so.1"):
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-o", folder / library, "-"]
        subprocess.run(command, input=OLD_DRIVER, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": "0"}


@pytest.mark.slow
def test_a_card_whose_driver_is_too_old_is_named_and_left_alone(old_driver, tmp_path):
    options = [f"{key}={value}" for key, value in (TINY | {"device": "auto"}).items()]
    said = python(tmp_path, "-m", "trainers.train", *options, env=old_driver)
    assert re.search(r"GPU 0 cannot run a kernel .* needs NVIDIA driver \d+ or later", said.stderr)
    assert '"device": "cpu"' in said.stdout


@pytest.mark.slow
def test_with_that_card_cuda_is_refused_and_the_doctor_fails(old_driver, tmp_path):
    for status, *command in (
        (2, "trainers.train", "device=cuda"),
        (2, "orchestrator.sweep", "ablations", "--set=device=cuda"),
        (1, "trainers.doctor", "protonet"),
    ):
        said = python(tmp_path, "-m", *command, status=status, env=old_driver)
        assert "needs NVIDIA driver" in said.stdout + said.stderr


def test_a_card_that_the_build_has_dropped_asks_for_another_build():
    said = remedy("CUDA error: no kernel image is available for execution on the device")
    assert "Use a build that has this card's" in said


TRITON = """
import torch
from trainers.device.cuda_check import use_built_in_kernels
def overridden():
    return "_native" in torch._C._dispatch_dump("aten::bmm")
before = overridden()
use_built_in_kernels()
print(before, overridden())
"""


@pytest.mark.slow
def test_no_operation_is_left_with_a_kernel_that_needs_a_compiler(tmp_path):
    before, after = python(tmp_path, "-c", TRITON).stdout.split()
    if before == "False":
        pytest.skip("this build of torch sends nothing to Triton")
    assert after == "False"
