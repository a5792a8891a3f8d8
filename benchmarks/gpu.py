"""`python -m benchmarks.gpu --data DIR`: all that needs a GPU, stopped at ten minutes.

The CUDA tests, every method, one trial at the paper budget, EasyFSL, and the tricks that stay out
of the product until they are seen to pay.
"""

import multiprocessing
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import psutil
import torch
import typer

from benchmarks import ours, speed
from benchmarks.speed import OptionsArgument, print_table
from benchmarks.timing import Setting, as_a_worker, seconds_a_call, spread
from trainers.common.commands import FAILED, DataFlag, run_command
from trainers.common.registry import shipped_methods
from trainers.data.decoded import decoded
from trainers.errors import Refusal
from trainers.methods import config_class
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import Point
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget
from trainers.training.trainer import Trainer

ROUNDS = 3
SAMPLE_SECONDS = 0.3
# Of a part's time, what the trial may use. The rest is for starting and for its test.
TRAINING_SHARE = 0.8


def cuda_tests(setting: Setting, seconds: float) -> None:
    command = [sys.executable, "-m", "pytest", "-q", "-k", "cuda", "tests/trainers"]
    sys.exit(subprocess.run(command, cwd=Path(__file__).parents[1], check=False).returncode)


def _pace(step: Callable[[], object], setting: Setting, episodes: int = 1) -> str:
    step()
    _, *warm = (episodes / seconds_a_call(step, setting) for _ in range(1 + ROUNDS))
    return spread(warm)


def every_method(setting: Setting, seconds: float) -> None:
    def pace(method: str, precision: str) -> str:
        loop = ours.new_loop(setting, method=method, precision=precision)
        return _pace(loop.advance, setting, loop.config.episodes_an_update)

    trained = [name for name in shipped_methods() if config_class(name).trains]
    rows = ((each, pace(each, "float32"), pace(each, "bfloat16")) for each in trained)
    print_table(("Training episodes a second", "float32", "bfloat16"), rows)


class _OutOfTime(Exception):
    pass


def paper_trial(setting: Setting, seconds: float) -> None:
    config, started = load_budget("paper").resolve(setting.config().values()), time.monotonic()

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
            record = trainer.evaluate(Evaluation(config, setting.catalog.fingerprint))
            outcome = f"{record.accuracy:.1f}% in {time.monotonic() - started:.0f} s"
        except _OutOfTime as stopped:
            outcome = str(stopped)
    print(f"\n{config.method} at the paper budget: {outcome}.")


def beside_easyfsl(setting: Setting, seconds: float) -> None:
    contenders = speed.protonet_steps(bfloat16=True)
    speed.compare("A training step", contenders, setting, ROUNDS)
    speed.compare("The test", speed.tests(setting), setting, 1)


def tricks(setting: Setting, seconds: float) -> None:
    def rows() -> Iterator[tuple[str, str]]:
        yield "as shipped", _pace(ours.new_loop(setting).advance, setting)
        torch.backends.cudnn.benchmark = True
        yield "cudnn.benchmark", _pace(ours.new_loop(setting).advance, setting)
        for name, mode in (("torch.compile", "default"), ("CUDA graphs", "reduce-overhead")):
            loop = ours.new_loop(setting)
            loop.learner.get_submodule("encoder").compile(mode=mode)
            yield f"cudnn.benchmark and {name}", _pace(loop.advance, setting)

    print_table(("ProtoNet with", "Training episodes a second"), rows())


Part = Callable[[Setting, float], None]
# Each with its share of the time. What one leaves goes to those after it.
PARTS: dict[Part, float] = {
    cuda_tests: 2,
    every_method: 2,
    beside_easyfsl: 1.5,
    tricks: 1.5,
    paper_trial: 2,
}


def _as_a_worker(work: Callable[[], None]) -> None:
    as_a_worker()
    work()


def _run(part: Part, setting: Setting, seconds: float) -> bool:
    """In a process of its own, so that a failure or a hang costs no other part."""
    work = partial(part, setting, seconds)
    process = multiprocessing.get_context("spawn").Process(target=_as_a_worker, args=(work,))
    process.start()
    process.join(seconds)
    if process.is_alive():
        for each in psutil.Process(process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.kill()
        process.join()
        print(f"\n{part.__name__} was stopped after {seconds:.0f} s. Raise --minutes.", flush=True)
    return process.exitcode == 0


def main(
    options: OptionsArgument = None,
    data: DataFlag = None,
    minutes: Annotated[float, typer.Option(min=0.1, help="For all of it.")] = 9.5,
) -> None:
    """Exits with 1 if a part failed or was stopped. With device=cpu it rehearses without a GPU."""
    ends = time.monotonic() + 60 * minutes
    setting = speed.read_setting(data, options, SAMPLE_SECONDS)
    if setting.device.type != "cuda" and setting.config().device == "auto":
        raise Refusal("PyTorch finds no CUDA device. device=cpu rehearses without one.")
    decoded(setting.catalog, setting.config().image_size)
    left, finished = dict(PARTS), []
    for part, share in PARTS.items():
        finished.append(_run(part, setting, (ends - time.monotonic()) * share / sum(left.values())))
        del left[part]
    if not all(finished):
        raise typer.Exit(FAILED)


if __name__ == "__main__":
    run_command(main)
