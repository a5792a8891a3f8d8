"""What makes a trial fast leaves its results alone. The times themselves are in benchmarks/."""

import json
import platform
import sys

import pytest
import torch
from torch import nn

from tests.helpers import CPU, TINY, python, tiny, train
from tests.trials import STEPPING, VARIANTS
from trainers import contract
from trainers.backbones.first_block import FirstBlock
from trainers.data.loader import Loader
from trainers.device import detection
from trainers.device.survey import Machine
from trainers.errors import OutOfMemory
from trainers.models import place
from trainers.storage.identity import Trial
from trainers.training.loop import Loop
from trainers.training.out_of_memory import advice_on_memory

CUDA = torch.device("cuda")
TINY_OPTIONS = [f"{key}={value}" for key, value in TINY.items()]


def loop_on(device, config, folder):
    loop = contract.new_loop(config, folder)
    loader = Loader(loop.loader.catalog, config, device)
    return Loop(place(loop.learner, device), loader, loop.checkpoint)


@pytest.mark.parametrize("method", ["protonet", "fewxat_agent", "comet", "maml"])
def test_folding_batch_norm_gives_the_same_losses(method, tmp_path, monkeypatch):
    def losses():
        loop = loop_on(CPU, tiny(method, width=32, train_episodes=99, lr=1e-4), tmp_path)
        return [loop.advance()["loss"].item() for _ in range(3)]

    folded = losses()
    monkeypatch.setattr(FirstBlock, "forward", nn.Sequential.forward)
    assert folded == pytest.approx(losses(), rel=1e-3)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_a_workers_thread_uses_the_memory_of_a_large_tensor_again(shared_ray):
    import ray

    def pages_mapped_again():
        import resource
        from concurrent.futures import ThreadPoolExecutor

        from trainers.device.malloc import keep_freed_memory

        def fill():
            before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
            bytearray(100_000_000)
            return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

        with ThreadPoolExecutor(1, initializer=keep_freed_memory) as thread:
            return [thread.submit(fill).result() for _ in range(2)][-1]

    assert ray.get(ray.remote(num_cpus=0)(pages_mapped_again).remote()) < 40


@pytest.mark.parametrize("name", STEPPING)
def test_bfloat16_is_in_the_backbone_alone_and_near_float32(name, tmp_path):
    def first_step(precision):
        loop = loop_on(CPU, tiny(**VARIANTS[name], width=32, precision=precision), tmp_path)
        formats = set()
        for path, layer in loop.learner.named_modules():
            if isinstance(layer, nn.Conv2d) and path.startswith(("encoder", "network")):
                layer.register_forward_hook(lambda _, __, output: formats.add(output.dtype))
        return loop.advance()["loss"], formats

    (exact, _), (rounded, formats) = first_step("float32"), first_step("bfloat16")
    assert (formats, rounded.dtype) == ({torch.bfloat16}, torch.float32)
    assert rounded.item() == pytest.approx(exact.item(), rel=0.1)


@pytest.mark.parametrize(
    ("machine", "device", "best"),
    [
        (Machine(0, 0, []), "auto", "float32"),
        (Machine(0, 0, ["cpu"]), "auto", "bfloat16"),
        (Machine(1, 0, ["cpu"]), "auto", "float32"),
        (Machine(1, 0, ["cuda"]), "auto", "bfloat16"),
        (Machine(1, 0, ["cuda"]), "cpu", "float32"),
        (Machine(0, 1, ["cpu"]), "auto", "float32"),
    ],
)
def test_auto_takes_bfloat16_only_on_a_device_that_is_fast_at_it(machine, device, best):
    assert machine.best_precision(device) == best


def test_the_precision_that_ran_is_in_the_record_and_the_id(tmp_path):
    fast = "cpu" in detection.fast_at_bfloat16()
    results = {
        precision: train(tmp_path, *TINY_OPTIONS, f"precision={precision}")
        for precision in ("float32", "bfloat16", "auto")
    }
    rows = {precision: json.loads(result.stdout) for precision, result in results.items()}
    assert rows["auto"] == rows["bfloat16" if fast else "float32"]
    assert rows["bfloat16"]["precision"] == "bfloat16"
    assert rows["bfloat16"]["trial_id"] != rows["float32"]["trial_id"]
    warned = [precision for precision, result in results.items() if "Warning" in result.stderr]
    assert warned == ([] if fast else ["bfloat16"])


def test_both_stages_have_the_precision():
    chain = Trial(tiny("fewxat", precision="bfloat16"), "data").chain
    assert [stage.config.precision for stage in chain] == ["bfloat16"] * 2


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce the limit")
def test_running_out_of_memory_names_what_to_change(tmp_path):
    within_a_limit = (
        "import psutil, resource, runpy, trainers.training.trainer;"
        "resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**32] * 2);"
        "runpy.run_module('trainers.train', run_name='__main__')"
    )
    huge = ["device=cpu", "width=1024", "image_size=128", "ways=12", "queries=14"]
    result = python(tmp_path, "-c", within_a_limit, *huge, status=1, env={"OMP_NUM_THREADS": "1"})
    assert "ran out of memory" in result.stderr
    assert "--cpus-per-trial" in result.stderr
    assert "lower queries (now 14)" in result.stderr


def test_advice_suits_the_device_and_the_task_and_hides_no_other_error():
    config = tiny(task="classification")
    advice = r"--gpus-per-trial.*precision=bfloat16.*batch_size \(now 64\)"
    with pytest.raises(OutOfMemory, match=advice), advice_on_memory(config, CUDA):
        raise torch.OutOfMemoryError
    with pytest.raises(RuntimeError, match="size"), advice_on_memory(config, CPU):
        torch.ones(2) @ torch.ones(3)
