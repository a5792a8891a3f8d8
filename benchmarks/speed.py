"""`python -m benchmarks.speed --data DIR`: ours beside EasyFSL, as Markdown tables."""

from dataclasses import replace
from enum import StrEnum
from importlib.metadata import version
from typing import Annotated

import typer

from benchmarks import ours, peer, sweeps
from benchmarks.timing import (
    Contender,
    OptionsArgument,
    Setting,
    as_a_worker,
    compare,
    print_table,
)
from trainers.common.commands import DataFlag, run_command
from trainers.data.datasets import DEFAULT_FOLDER, check_fit
from trainers.device import detection
from trainers.errors import Refusal
from trainers.options import split_pairs

OURS, OURS_HALVED = "ProtoNet", "ProtoNet, bfloat16"


class Part(StrEnum):
    TRAINING = "training"
    TEST = "test"
    ORCHESTRATION = "orchestration"
    MEMORY = "memory"


def read_setting(data: DataFlag, options: OptionsArgument, seconds: float) -> Setting:
    setting = Setting((data or DEFAULT_FOLDER).absolute(), split_pairs(options or []), seconds)
    check_fit(setting.catalog, setting.config(method="incopon"))
    as_a_worker()
    catalog, versions = setting.catalog, (f"{x} {version(x)}" for x in ("torch", "easyfsl"))
    print(f"{detection.describe(setting.device)}; {', '.join(versions)}.")
    print(
        f"Data: {catalog.name}, {catalog.size:,} images, {len(catalog.part_names)} parts.",
        flush=True,
    )
    return setting


def protonet_steps(bfloat16: bool) -> dict[str, Contender]:
    contenders = {OURS: ours.step(), "EasyFSL": peer.step(False), "EasyFSL, tuned": peer.step(True)}
    halved = {
        OURS_HALVED: ours.step(precision="bfloat16"),
        "EasyFSL, tuned, bfloat16": peer.step(True, bfloat16=True),
    }
    return contenders | (halved if bfloat16 else {})


def tests(setting: Setting) -> dict[str, Contender]:
    return {
        OURS: ours.test(),
        "EasyFSL's episode loop": peer.episode_loop(setting, False),
        "EasyFSL's episode loop, tuned": peer.episode_loop(setting, True),
        "EasyFSL's precomputed features": peer.precomputed(False),
        "EasyFSL's precomputed features, tuned": peer.precomputed(True),
    }


def speed(
    options: OptionsArgument = None,
    data: DataFlag = None,
    part: Annotated[list[Part] | None, typer.Option(help="Only this. Repeatable.")] = None,
    rounds: Annotated[int, typer.Option(min=1)] = 7,
    seconds: Annotated[float, typer.Option(min=0, help="The least time of a sample.")] = 1.0,
    trials: Annotated[
        list[int] | None, typer.Option(min=2, help="A sweep's size.", show_default="40 and 400")
    ] = None,
    bfloat16: Annotated[bool, typer.Option(help="Time it even where it is emulated.")] = False,
    cpu_time: Annotated[bool, typer.Option(help="For steps and tests on a busy CPU.")] = False,
) -> None:
    """Run it on an idle machine. The memory part needs Linux."""
    setting, parts = read_setting(data, options, seconds), part or list(Part)
    if cpu_time and setting.device.type != "cpu":
        raise Refusal("--cpu-time would leave out the GPU's work. Add device=cpu, or drop it.")
    setting = replace(setting, cpu_time=cpu_time)
    if Part.TRAINING in parts:
        bfloat16 = bfloat16 or setting.device.type in detection.fast_at_bfloat16()
        methods = {
            "FewXAT: agent and classifier": ours.step(method="fewxat_agent"),
            "FewXAT: classifier on strips": ours.step(method="fewxat"),
            "InCoPoN: multi-head encoder": ours.step(method="comet"),
            "InCoPoN: detectors": ours.step(method="incopon"),
        }
        compare("A training step", protonet_steps(bfloat16) | methods, setting, rounds)
    if Part.TEST in parts:
        compare("The test", tests(setting), setting, rounds)
    if Part.ORCHESTRATION in parts:
        print_table(("Orchestration", "Time"), sweeps.orchestration(trials or [40, 400]))
    if Part.MEMORY in parts:
        rows = (sweeps.memory(setting, each) for each in ("protonet", "fewxat", "incopon"))
        print_table(("Memory", "Resident"), rows)


if __name__ == "__main__":
    run_command(speed)
