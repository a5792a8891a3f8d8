"""What only a real GPU can show. `benchmarks.gpu` runs these with no other test's fixtures."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.trials import STEPPING, VARIANTS, evaluate, sampled
from trainers.contract import CPU, tiny
from trainers.data.benchmarks.synthetic import Synthetic
from trainers.data.episodes import fixed_episodes
from trainers.data.gpu_cache import upload
from trainers.data.loader import Loader
from trainers.device import detection
from trainers.errors import OutOfMemory
from trainers.scoring.accuracy import count_correct
from trainers.training.loop import Loop

CUDA = torch.device("cuda")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")


@pytest.fixture(scope="module")
def synthetic():
    # As every command does, which keeps PyTorch from needing a compiler.
    detection.choose_device("auto")
    return Synthetic("synthetic")


@pytest.mark.parametrize("device", [CPU, pytest.param(CUDA, marks=needs_cuda)], ids=str)
def test_resident_data_gives_the_same_views(synthetic, device):
    loader = Loader(synthetic, tiny(), device)
    assert bool(loader.resident) == (device == CUDA)
    found = []
    for held in ([], upload(loader.data, device)):
        loader.resident = held
        torch.manual_seed(0)
        found.append(vars(sampled(loader, "base", np.random.default_rng(0))))
    torch.testing.assert_close(*found, rtol=0, atol=0)


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", STEPPING)
def test_a_cuda_step_never_makes_the_host_wait(name, precision, synthetic):
    loop = Loop.untrained(
        tiny(**VARIANTS[name], precision=precision, train_episodes=99), synthetic, CUDA
    )
    loop.advance()
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = loop.advance()["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
    assert loop.optimiser.defaults["fused"]


@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("name", VARIANTS)
def test_it_trains_on_an_accelerator(name, device, synthetic, tmp_path):
    if not detection.accelerators()[device]:
        pytest.skip(f"no {device} device")
    record, _ = evaluate(tiny(**VARIANTS[name]), synthetic, tmp_path, torch.device(device))
    assert (record.options["device"], len(record.correct)) == (device, 6)


@needs_cuda
def test_a_full_cuda_card_names_what_to_change(synthetic, tmp_path):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-4)
    try:
        with pytest.raises(OutOfMemory, match="--gpus-per-trial"):
            evaluate(replace(tiny(), width=512, image_size=84), synthetic, tmp_path, CUDA)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@needs_cuda
def test_scoring_gives_the_same_counts_on_a_small_share_of_the_card(synthetic):
    loop = Loop.untrained(tiny(width=64, image_size=84), synthetic, CUDA)
    episodes = fixed_episodes(synthetic, "base", 100, 5, 20)
    expected = count_correct(loop.learner, loop.loader, episodes, 5)
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + 6e8
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        found = count_correct(loop.learner, loop.loader, episodes, 5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    # Another size of batch may round a near tie the other way.
    assert np.abs(np.subtract(found, expected)).sum() <= 2
