"""Timing contenders in turn, so that a machine's changing mood reaches them all alike."""

import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import torch
import typer

from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.datasets import open_dataset
from trainers.device import detection
from trainers.device.malloc import keep_freed_memory
from trainers.methods import make_config
from trainers.options import Value
from trainers.training.budgets import settled

Work = Callable[[], object]
OptionsArgument = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]


@dataclass(frozen=True)
class Setting:
    """What all contenders share."""

    data: Path
    options: Mapping[str, Value]
    # Of one sample, at least.
    seconds: float = 1.0
    # Of this process alone, which a busy machine sways far less than the time that passes.
    cpu_time: bool = False

    def config(self, **options: Value) -> Config:
        return make_config(settled({"method": "protonet", **self.options, **options}))

    @property
    def catalog(self) -> Catalog:
        return open_dataset(self.config().dataset, self.data)

    @property
    def device(self) -> torch.device:
        return detection.choose_device(self.config().device)


@dataclass(frozen=True)
class Contender:
    prepare: Callable[[Setting], Work]
    # Telling glibc to keep freed memory changes a whole process, so the others get their own.
    keeps_memory: bool = True
    # Multiplies its time, where it does only a part of the job.
    scale: float = 1


def spread(values: Iterable[float], unit: str = "") -> str:
    """The median, then the least and the most."""
    ordered = sorted(values)
    middle = statistics.median(ordered)
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2 if middle >= 0.1 else 4
    return f"{middle:.{digits}f}{unit} ({ordered[0]:.{digits}f} to {ordered[-1]:.{digits}f})"


def seconds_a_call(work: Work, setting: Setting) -> float:
    clock = time.process_time if setting.cpu_time else time.perf_counter
    started, calls = clock(), 0
    while not calls or clock() - started < setting.seconds:
        work()
        calls += 1
    if setting.config().device != "cpu" and torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return (clock() - started) / calls


def as_a_worker(keeps_memory: bool = True) -> None:
    torch.set_num_threads(1)
    if keeps_memory:
        keep_freed_memory()


_prepared: dict[str, Work] = {}


def _sample(name: str, contender: Contender, setting: Setting) -> float:
    if name not in _prepared:
        _prepared[name] = contender.prepare(setting)
        # A first call may compile, which would leave no time to warm up.
        _prepared[name]()
        if setting.device.type != "cpu":
            seconds_a_call(_prepared[name], setting)
    return contender.scale * seconds_a_call(_prepared[name], setting)


def alternate(
    contenders: Mapping[str, Contender], setting: Setting, rounds: int
) -> dict[str, list[float]]:
    """Each one's seconds in each round. Only one runs at a time, on one thread."""
    context = multiprocessing.get_context("spawn")
    times: dict[str, list[float]] = {name: [] for name in contenders}
    with (
        ProcessPoolExecutor(1, context, as_a_worker, (False,)) as plain,
        ProcessPoolExecutor(1, context, as_a_worker, (True,)) as keeping,
    ):
        for _ in range(rounds):
            for name, each in contenders.items():
                process = keeping if each.keeps_memory else plain
                times[name].append(process.submit(_sample, name, each, setting).result())
    return times


def print_table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def against_the_first(times: Mapping[str, list[float]]) -> Iterator[tuple[str, str, str]]:
    """Ratios are taken within each round."""
    first = next(iter(times.values()))
    for name, seconds in times.items():
        ratios = [each / base for each, base in zip(seconds, first, strict=True)]
        yield name, spread(seconds), "1" if seconds is first else spread(ratios)


def compare(title: str, contenders: Mapping[str, Contender], setting: Setting, rounds: int) -> None:
    times = alternate(contenders, setting, rounds)
    unit = "CPU seconds" if setting.cpu_time else "Seconds"
    print_table((title, unit, "Times the first row's"), against_the_first(times))
