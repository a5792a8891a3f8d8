"""A GPU's numbers are the same after a kill, and whether its step is eager or replayed."""

import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from tests.trials import STEPPING, VARIANTS, evaluate
from trainers.contract import TINY, tiny
from trainers.data.benchmarks.synthetic import Synthetic
from trainers.device.detection import choose_device
from trainers.device.stand_in import stand_in
from trainers.errors import Paused
from trainers.methods.protonet.learner import LEARNER as ProtoNet
from trainers.models import weights_of
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage
from trainers.training.loop import Loop
from trainers.training.memory_probe import memory_of
from trainers.training.step_mode import LEAST_UPDATES
from trainers.training.trainer import Trainer
from trainers.training.updater import UNTIL_REPLAYED

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
SYNTHETIC = Synthetic("synthetic")


def pausing_at(step):
    def report(*given):
        if given[-1]["step"] >= step:
            raise Paused

    return report


@pytest.mark.parametrize(
    ("name", "precision", "kind"),
    [
        ("protonet", "float32", "meta"),
        pytest.param("protonet", "float32", "cuda", marks=needs_cuda),
        *(pytest.param(name, "bfloat16", "cuda", marks=needs_cuda) for name in STEPPING),
    ],
)
def test_resuming_gives_the_same_weights_to_the_last_bit(name, precision, kind, tmp_path):
    device = choose_device(kind) if kind == "cuda" else torch.device(kind)
    config = tiny(**VARIANTS[name], precision=precision, width=32, queries=8, train_episodes=12)

    def run(folder, stop=99):
        fresh = Loop.untrained(config, SYNTHETIC, device)
        loop = Loop(fresh.learner, fresh.loader, tmp_path / folder / "checkpoint.pt")
        loop.run(lambda: loop.state.step, pausing_at(stop))
        assert loop.nondeterministic == ""
        return weights_of(loop.learner)

    with nullcontext() if kind == "cuda" else stand_in():
        with pytest.raises(Paused):
            run("cut", stop=2)
        torch.testing.assert_close(run("cut"), run("whole"), rtol=0, atol=0)


@needs_cuda
def test_cuda_refuses_what_the_stand_in_does_and_the_step_goes_on(monkeypatch):
    def losses(self, episode):
        return {"loss": F.adaptive_avg_pool2d(next(self.parameters()), 2).square().mean()}

    monkeypatch.setattr(ProtoNet, "losses", losses)
    loop = Loop.untrained(tiny(), SYNTHETIC, choose_device("cuda"))
    assert loop.advance()["loss"].isfinite()
    assert "adaptive_avg_pool2d_backward" in loop.nondeterministic


@pytest.mark.parametrize(
    ("kind", "episodes", "mode"),
    [
        pytest.param("cpu", 12, "eager", marks=pytest.mark.slow),
        pytest.param("cuda", LEAST_UPDATES, "CUDA graph", marks=needs_cuda),
    ],
)
def test_a_new_process_replays_the_rest_of_an_eager_trial(
    kind, episodes, mode, tmp_path, monkeypatch
):
    options = {"device": kind, "train_episodes": episodes, "val_every": episodes // 4}
    options |= {"method": "protonet", "dataset": "synthetic", "schedule": "cosine", "width": 32}
    config, device = tiny(**options), choose_device(kind)
    evaluation, storage = Evaluation(config, SYNTHETIC.fingerprint), Storage(tmp_path / "cut")
    monkeypatch.setenv("FEWSHOT_REPLAY", "0")
    tested, trained = evaluate(config, SYNTHETIC, tmp_path / "whole", device)
    with pytest.raises(Paused):
        Trainer(SYNTHETIC, storage, device, pausing_at(episodes // 3)).evaluate(evaluation)
    monkeypatch.delenv("FEWSHOT_REPLAY")
    monkeypatch.setenv("OMP_NUM_THREADS", str(torch.get_num_threads()))
    typed = [f"{key}={value}" for key, value in (TINY | options).items()]
    command = [sys.executable, "-m", "trainers.train", f"--out={tmp_path / 'cut'}"]
    subprocess.run([*command, "--budget=paper", *typed], cwd=Path(__file__).parents[2], check=True)
    resumed = storage.training(evaluation.trial)
    assert (resumed.resumed, resumed.step_mode, resumed.history) == (True, mode, trained.history)
    assert storage.evaluation(evaluation).correct == tested.correct


@needs_cuda
def test_a_graph_fits_in_the_memory_that_a_sweep_allows_it():
    """Last, since a failed capture may spoil the process."""
    config = tiny(width=64, image_size=84, ways=5, shots=5, queries=16, train_episodes=1000)
    loop = Loop.untrained(config, SYNTHETIC, choose_device("cuda"))
    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    loop.updater.replay()
    for _ in range(UNTIL_REPLAYED):
        loop.advance()
    assert loop.updater.graphs.replays == 1
    assert torch.cuda.memory_reserved() - before < 1.3 * memory_of(config, SYNTHETIC).replayed
