"""Checking that a timed trial had its machine's CPUs to itself."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from trainers.config import Config
from trainers.errors import Refusal

# Ray's and MLflow's own work, which would outweigh a very short trial.
ALLOWED_SECONDS = 2.0


def _busy_seconds(cpus: list[int]) -> float:
    """Those that this process did not use."""
    times = psutil.cpu_times(percpu=True)
    busy: float = sum(times[n].user + times[n].system + getattr(times[n], "nice", 0) for n in cpus)
    return busy - time.process_time()


@contextmanager
def alone(config: Config) -> Iterator[None]:
    """Raises at the end, before the time can be recorded, if other processes were busy."""
    process, count = psutil.Process(), len(psutil.cpu_times(percpu=True))
    allotted = process.cpu_affinity() if hasattr(process, "cpu_affinity") else range(count)
    # In some containers the counters are numbered afresh.
    cpus = list(allotted if max(allotted) < count else range(count))
    started, before = time.monotonic(), _busy_seconds(cpus)
    yield
    others, available = _busy_seconds(cpus) - before, len(cpus) * (time.monotonic() - started)
    if others > config.other_load * available + ALLOWED_SECONDS:
        raise Refusal(
            f"other processes used {others / available:.0%} of the CPUs, so its time does not "
            f"count (other_load={config.other_load:g}); repeat the command on an idle machine"
        )
