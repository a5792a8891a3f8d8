"""`python -m trainers.doctor`: whether this machine can train every method, and how fast."""

from typing import Annotated

import typer

from trainers import plugins
from trainers.common.commands import FAILED, DeviceFlag, PluginFlag, run_command
from trainers.common.registry import method_names
from trainers.common.words import counted, say
from trainers.device.malloc import keep_freed_memory
from trainers.errors import Refusal, unknown
from trainers.methods import config_class

DEVICES = ("auto", "cpu", "cuda", "mps")


def doctor(
    methods: Annotated[list[str] | None, typer.Argument(metavar="[METHOD]...")] = None,
    device: DeviceFlag = "auto",
    plugin: PluginFlag = None,
) -> None:
    """Check the device, train each method for a few steps beside the CPU, and time it.

    Exit status: 0 all is well, 1 the GPU or a method failed, 2 refused.
    """
    for entry in plugin or ():
        plugins.load(entry)
    if device not in DEVICES:
        raise unknown("device", device, DEVICES)
    chosen = methods or [name for name in method_names() if config_class(name).trains]
    if untrained := [name for name in chosen if not config_class(name).trains]:
        raise Refusal(f"{untrained[0]} trains nothing, so it has no steps to check.")

    # Late, so that refusals do not wait for torch.
    from trainers.device.detection import choose_device, this_machine
    from trainers.training.device_checks import check_on_device, describe_build

    keep_freed_memory()
    fault = this_machine().cuda_fault if device == "auto" else ""
    used = choose_device("cpu" if fault else device)
    print(describe_build(used))
    if fault:
        print(f"FAILED: {fault}")
    say("The images are synthetic. Speeds are for the quick budget's 5-way 5-shot episodes.")
    print(f"{'method':34}{'episodes a second':>18}  check")
    failed, sound = 0, "runs" if used.type == "cpu" else "agrees with the CPU"
    for name in chosen:
        for result in check_on_device(name, used):
            failed += bool(result.fault)
            speed = f"{result.episodes_a_second:.2f}" if result.episodes_a_second else "-"
            verdict = f"FAILED: {result.fault}" if result.fault else sound
            print(f"{result.label:34}{speed:>18}  {verdict}", flush=True)
    if failed or fault:
        say(f"{counted(failed + bool(fault), 'check')} failed.")
        raise typer.Exit(FAILED)


if __name__ == "__main__":
    run_command(doctor)
