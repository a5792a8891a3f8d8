"""`python -m benchmarks.gpu`: the first contact with a GPU, in under eight minutes.

It needs no data, network, Ray or MLflow. It runs the doctor, the CUDA tests, every method eager and
replayed, a plain PyTorch loop, EasyFSL if that is installed, one trial at the paper budget, and the
tricks that stay out of the product until they are seen to pay. Each result is saved as it arrives.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import psutil
import torch
import typer

from benchmarks import ours, plain
from benchmarks.replay import compare_modes
from benchmarks.timing import (
    Contender,
    OptionsArgument,
    Setting,
    Work,
    as_a_worker,
    compare,
    print_table,
    seconds_a_call,
    spread,
)
from trainers.common.commands import FAILED, DataFlag, run_command
from trainers.common.registry import shipped_methods
from trainers.data.decoded import decoded
from trainers.errors import Refusal
from trainers.methods import config_class
from trainers.options import split_pairs
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import Point
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget
from trainers.training.device_checks import describe_build
from trainers.training.trainer import Trainer

ROUNDS = 3
SAMPLE_SECONDS = 0.3
# Of a part's time, what the trial may use. The rest is for starting and for its test.
TRAINING_SHARE = 0.8


def _python(*arguments: str) -> None:
    command = [sys.executable, "-m", *arguments]
    sys.exit(subprocess.run(command, cwd=Path(__file__).parents[1], check=False).returncode)


def _methods(setting: Setting) -> list[str]:
    trained = [name for name in shipped_methods() if config_class(name).trains]
    return [name for name in trained if setting.options.get("method", name) == name]


def doctor(setting: Setting, seconds: float) -> None:
    _python("trainers.doctor", *_methods(setting), f"--device={setting.device.type}")


def cuda_tests(setting: Setting, seconds: float) -> None:
    _python("pytest", "-q", "--tb=short", "-m", "not slow", "--confcutdir=tests/cuda", "tests/cuda")


def _pace(step: Work, setting: Setting) -> str:
    step()
    _, *warm = (1 / seconds_a_call(step, setting) for _ in range(1 + ROUNDS))
    return spread(warm)


def every_method(setting: Setting, seconds: float) -> None:
    compare_modes(_methods(setting), setting)


def _precision(setting: Setting) -> str:
    usual = "bfloat16" if setting.device.type == "cuda" else "float32"
    return str(setting.options.get("precision", usual))


class _OutOfTime(Exception):
    pass


def paper_trial(setting: Setting, seconds: float) -> None:
    config = load_budget("paper").resolve(setting.config(precision=_precision(setting)).values())
    started = time.monotonic()

    def report(trial: Trial, point: Point) -> None:
        if (spent := time.monotonic() - started) > TRAINING_SHARE * seconds:
            whole = spent * config.steps / point["step"]
            raise _OutOfTime(
                f"stopped at {point['step']:,.0f} of {config.steps:,} episodes after "
                f"{spent:.0f} s, at which pace its training would take {whole:,.0f} s"
            )

    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(setting.catalog, Storage(Path(folder)), setting.device, report)
        try:
            record = trainer.evaluate(evaluation := Evaluation(config, setting.catalog.fingerprint))
            outcome = f"{record.accuracy:.1f}% in {time.monotonic() - started:.0f} s"
            outcome += f" ({trainer.train(evaluation.trial).step_mode})"
        except _OutOfTime as stopped:
            outcome = str(stopped)
    print(f"\n{config.method} at the paper budget, in {config.precision}: {outcome}.")


def _as_a_trial_steps(setting: Setting) -> Work:
    loop = ours.new_loop(setting, precision=_precision(setting))
    loop.choose_step_mode()
    print(f"\nA trial's step in {loop.config.precision} is: {loop.step_mode}.", flush=True)
    return loop.advance


def beside_others(setting: Setting, seconds: float) -> None:
    trial = {"Ours, as a trial steps": Contender(_as_a_trial_steps)}
    eager = {"Eager": ours.step(), "Eager, bfloat16": ours.step(precision="bfloat16")}
    compare("A training step", trial | eager | {"Plain PyTorch": plain.STEP}, setting, ROUNDS)
    if not find_spec("easyfsl"):
        print("\nEasyFSL is not installed, so it was not timed.")
        return
    from benchmarks import speed

    compare("A training step", trial | speed.protonet_steps(bfloat16=True), setting, ROUNDS)
    compare("The test", speed.tests(setting), setting, 1)


def tricks(setting: Setting, seconds: float) -> None:
    if setting.device.type != "cuda":
        print("\nThe tricks are for CUDA, so they were not timed.")
        return

    def rows() -> Iterator[tuple[str, str]]:
        yield "neither", _pace(ours.new_loop(setting).advance, setting)
        torch.backends.cudnn.benchmark = True
        yield "cudnn.benchmark", _pace(ours.new_loop(setting).advance, setting)
        loop = ours.new_loop(setting)
        loop.learner.get_submodule("encoder").compile()
        yield "cudnn.benchmark and torch.compile", _pace(loop.advance, setting)

    print_table(("Eager ProtoNet with", "Training episodes a second"), rows())


Part = Callable[[Setting, float], None]
# Each with its share of the time. What one leaves goes to those after it.
PARTS: dict[Part, float] = {
    doctor: 2,
    cuda_tests: 2.5,
    every_method: 2.5,
    beside_others: 1.5,
    paper_trial: 2.5,
    tricks: 1,
}


def _as_a_worker(work: Callable[[], None], out: Path) -> None:
    """All that it and its children print goes straight to the file."""
    with out.open("a") as stream:
        for printed in (sys.stdout, sys.stderr):
            os.dup2(stream.fileno(), printed.fileno())
    as_a_worker()
    work()


def _run(part: Part, setting: Setting, seconds: float, out: Path) -> bool:
    """In a process of its own, so that a failure or a hang costs no other part."""
    work, start = partial(part, setting, seconds), out.stat().st_size
    process = multiprocessing.get_context("spawn").Process(target=_as_a_worker, args=(work, out))
    process.start()
    process.join(seconds)
    if process.is_alive():
        for each in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.kill()
        process.join()
        with out.open("a") as stream:
            print(f"\n{part.__name__} was stopped after {seconds:.0f} s.", file=stream)
    print(out.read_bytes()[start:].decode(errors="replace"), end="", flush=True)
    return process.exitcode == 0


def main(
    options: OptionsArgument = None,
    data: DataFlag = None,
    minutes: Annotated[float, typer.Option(min=0.1, help="For all of it.")] = 7.5,
    out: Annotated[Path, typer.Option(help="The results are added to it.")] = Path(
        "results/gpu.md"
    ),
) -> None:
    """Exits with 1 if a part failed or was stopped. With device=cpu it rehearses without a GPU."""
    ends, given = time.monotonic() + 60 * minutes, split_pairs(options or [])
    setting = Setting(
        (data or Path()).absolute(),
        given if data else {"dataset": "synthetic"} | given,
        SAMPLE_SECONDS,
    )
    if setting.device.type != "cuda" and setting.config().device == "auto":
        raise Refusal("PyTorch finds no CUDA device. device=cpu rehearses without one.")
    catalog = setting.catalog
    decoded(catalog, setting.config().image_size)
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("a") as stream:
        print(f"\n# {describe_build(setting.device)}", file=stream)
        print(f"The data is {catalog.name}, with {catalog.size:,} images.\n", file=stream)
    left, finished = dict(PARTS), []
    for part, share in PARTS.items():
        seconds = (ends - time.monotonic()) * share / sum(left.values())
        finished.append(_run(part, setting, seconds, out.absolute()))
        del left[part]
    if not all(finished):
        raise typer.Exit(FAILED)


if __name__ == "__main__":
    run_command(main)
