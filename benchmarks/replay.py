"""Each method's pace on a GPU: eager and replayed, with deterministic kernels and with any."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace

from benchmarks.timing import Setting, as_a_worker, print_table, seconds_a_call
from trainers.device.stand_in import DEVICE as STAND_IN
from trainers.device.stand_in import stand_in
from trainers.training.loop import Loop
from trainers.training.rehearsal import Scene, rehearse
from trainers.training.step_mode import why_not_declared
from trainers.training.updater import UNTIL_REPLAYED

HEADER = (
    *("Training episodes a second", "Eager, float32", "Eager", "Eager, any kernels"),
    *("Replayed", "Replayed, any kernels", "Determinism costs", "The replay"),
)
AGREES = "agrees to the last bit"
ROUNDS, SAMPLE_SECONDS = 3, 0.1


def _pace(loop: Loop, setting: Setting, replayed: bool = False, any_kernels: bool = False) -> float:
    """The best of a few rounds."""
    updater = loop.updater
    update = updater.follow if any_kernels else updater.update

    def step() -> object:
        return [update(each) for each in loop.draw_updates()]

    if replayed:
        updater.replay()
    for _ in range(UNTIL_REPLAYED if replayed else 1):
        step()
    brief = replace(setting, seconds=SAMPLE_SECONDS)
    episodes: int = loop.config.episodes_an_update
    return episodes / min(seconds_a_call(step, brief) for _ in range(ROUNDS))


def _row(method: str, setting: Setting) -> tuple[str, ...]:
    real = setting.device.type == "cuda"

    def new_loop(precision: str = "bfloat16" if real else "float32") -> Loop:
        config = setting.config(method=method, precision=precision)
        return Loop.untrained(config, setting.catalog, setting.device if real else STAND_IN)

    with nullcontext() if real else stand_in():
        paces = [_pace(new_loop("float32"), setting), _pace(loop := new_loop(), setting)]
        paces.append(_pace(new_loop(), setting, any_kernels=True))
        scene = Scene.of(loop.learner, loop.loader)
        if not (fault := why_not_declared(loop.learner) or rehearse(scene, timed=False).fault):
            paces += [_pace(new_loop(), setting, True, each) for each in (False, True)]
    cells = [*(f"{each:.1f}" for each in paces), "-", "-"][:5]
    return method, *cells, f"{1 - paces[-2] / paces[-1]:.0%}", fault.replace("|", "/") or AGREES


def _rows(methods: list[str], setting: Setting) -> Iterator[tuple[str, ...]]:
    waiting, context = list(methods), multiprocessing.get_context("spawn")
    while waiting:
        # A failed capture may spoil its process, so the next method gets another.
        with ProcessPoolExecutor(1, context, as_a_worker) as process:
            row: tuple[str, ...] = (AGREES,)
            while waiting and row[-1] == AGREES:
                method = waiting.pop(0)
                try:
                    row = process.submit(_row, method, setting).result()
                except RuntimeError as error:
                    row = method, *["-"] * (len(HEADER) - 2), repr(error)[:200]
                yield row


def compare_modes(methods: list[str], setting: Setting) -> None:
    if setting.device.type == "cuda":
        print("\nAll but the first column are in bfloat16.")
    else:
        print("\nThe stand-in takes the GPU's place here, so these speeds mean nothing.")
    print_table(HEADER, _rows(methods, setting))
