"""`python -m benchmarks.step_profile --data DIR [KEY=VALUE]...`: where a CPU step's time goes.

PyTorch's own profiler fragments the heap, and then mostly measures page faults.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from benchmarks.ours import new_loop
from benchmarks.speed import read_setting
from benchmarks.timing import OptionsArgument, print_table
from trainers.backbones import first_block
from trainers.common.commands import DataFlag, run_command
from trainers.device.torch_internals import TorchDispatchMode
from trainers.training import updater

STEPS = 5
# An operation is of the first kind that has a word in its name.
KINDS = {
    "convolutions, backward": ("convolution_backward",),
    "convolutions, forward": ("convolution",),
    "batch norm": ("batch_norm",),
    "pooling": ("pool",),
    "ReLU": ("relu", "threshold"),
}


class Stopwatch(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seconds: dict[str, float] = defaultdict(float)
        self.within: str | None = None

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kinds = (kind for kind in KINDS if any(word in func.name() for word in KINDS[kind]))
        kind, started = self.within or next(kinds, "the rest"), time.perf_counter()
        result = func(*args, **kwargs or {})
        self.seconds[kind] += time.perf_counter() - started
        return result

    def count_as(self, kind: str, owner: object, name: str) -> None:
        """Whatever that function of `owner` runs."""
        function: Callable[..., object] = getattr(owner, name)

        def counted(*args: object) -> object:
            self.within = kind
            result = function(*args)
            self.within = None
            return result

        setattr(owner, name, counted)


def main(options: OptionsArgument = None, data: DataFlag = None) -> None:
    loop, watch = new_loop(read_setting(data, options, 0), device="cpu"), Stopwatch()
    watch.count_as("augmentation", updater, "prepared")
    watch.count_as("batch norm", first_block, "_statistics")
    if agent := getattr(loop.learner, "agent", None):
        for name in ("walk", "stops"):
            watch.count_as("the agent, forward", agent, name)
    with watch:
        for _ in range(2):
            watch.seconds.clear()
            for _ in range(STEPS):
                loop.advance()
    total, ranked = sum(watch.seconds.values()), sorted(watch.seconds.items(), key=lambda x: -x[1])
    rows = ((kind, f"{1000 * each / STEPS:.0f}", f"{each / total:.0%}") for kind, each in ranked)
    print_table(("Work", "Milliseconds a step", "Share"), rows)


if __name__ == "__main__":
    run_command(main)
