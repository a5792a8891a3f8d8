"""What whole sweeps cost beyond their arithmetic: orchestration, and each worker's memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.timing import Setting, spread
from trainers.common.cache import cache_root
from trainers.contract import TINY
from trainers.training.loop import POINTS

SWEEP = [sys.executable, "-m", "orchestrator.sweep"]
MEGABYTE = 1e6


@contextmanager
def _sweep(content: object, *flags: str, within: Path | None = None) -> Iterator[psutil.Popen]:
    """A command under way, by default in a folder and a store of its own."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("FEWSHOT_", "MLFLOW_TRACKING_URI", "RAY_ADDRESS"))
    }
    environment |= {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "FEWSHOT_CACHE": str(cache_root()),
    }
    with tempfile.TemporaryDirectory() as name:
        folder, command = within or Path(name), [*SWEEP, "timed.yaml", "--no-download", *flags]
        (folder / "timed.yaml").write_text(yaml.safe_dump(content), encoding="utf-8")
        with (folder / "log").open("wb") as log:
            process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        yield process
        if process.wait():
            raise RuntimeError((folder / "log").read_text(encoding="utf-8"))


def _sweep_seconds(count: int) -> float:
    """Of tiny trials, each with as many points on its curve as a real one."""
    options = TINY | {"width": 4, "image_size": 24, "train_episodes": POINTS, "val_every": 5}
    started = time.perf_counter()
    with _sweep({"options": options, "rows": {"seed": list(range(count))}}) as process:
        process.wait()
        return time.perf_counter() - started


def _start_up_seconds() -> tuple[float, float]:
    """Until a new sweep's first trial begins, and of the whole command when it is repeated."""
    content = {"options": TINY, "rows": {"seed": [0, 1]}}
    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name), time.perf_counter()
        with _sweep(content, within=folder) as process:
            # A worker takes a trial's lock once it has loaded torch.
            while process.poll() is None and not any(folder.glob("trials/locks/*")):
                time.sleep(0.02)
            first = time.perf_counter() - started
        started = time.perf_counter()
        with _sweep(content, within=folder):
            pass
        return first, time.perf_counter() - started


def orchestration(sizes: list[int]) -> Iterator[tuple[str, str]]:
    def help_seconds() -> float:
        started = time.perf_counter()
        subprocess.run([*SWEEP, "--help"], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started

    yield "`--help`", spread((help_seconds() for _ in range(5)), " s")
    first, repeated = zip(*(_start_up_seconds() for _ in range(3)), strict=True)
    yield "until the first trial begins", spread(first, " s")
    yield "a finished sweep, repeated", spread(repeated, " s")
    start_up = min(_sweep_seconds(1) for _ in range(2))
    yield "start-up: a sweep of one trial", f"{start_up:.1f} s"
    for size in sizes:
        each = (_sweep_seconds(size) - start_up) / (size - 1)
        yield f"each further trial of {size}, with its own training", f"{each:.2f} s"


def memory(setting: Setting, method: str) -> tuple[str, str]:
    """Of two workers at once. Their use of the cache is in Linux's /proc/PID/smaps."""
    short = {"method": method, "train_episodes": 8, "val_every": 4, "device": "cpu"}
    content = {"options": {**setting.options, **short}}
    peak = shared = copied = 0
    with _sweep(content, f"--data={setting.data}", "--budget=paper", "--seeds=2") as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                for worker in process.children(recursive=True):
                    if not worker.name().startswith("ray::"):
                        continue
                    peak = max(peak, _peak_bytes(worker))
                    for mapped in worker.memory_maps():
                        if mapped.path.startswith(str(cache_root())):
                            shared = max(shared, mapped.shared_clean + mapped.shared_dirty)
                            copied = max(copied, mapped.anonymous)
            time.sleep(1)
    cache = f"of the cache, {shared / MEGABYTE:.0f} MB shared and {copied / MEGABYTE:.0f} MB copied"
    return f"a `{method}` worker at its peak", f"{peak / MEGABYTE:,.0f} MB; {cache}"


def _peak_bytes(process: psutil.Process) -> int:
    """The kernel's own high-water mark, which no sampling can miss."""
    with suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_text(encoding="utf-8").splitlines():
            if line.startswith("VmHWM:"):
                return 1024 * int(line.split()[1])
    return 0
