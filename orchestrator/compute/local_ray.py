"""A Ray on this machine's loopback, held by a process of its own, which a driver then joins."""

import logging
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.compute.nodes import Node
from orchestrator.compute.ray_internals import start_no_dashboard
from orchestrator.compute.reaper import Reaper
from orchestrator.stopping import Stopped
from trainers.common.files import is_writable
from trainers.errors import Refusal

# Ray is used for small messages only, and would otherwise reserve a third of the memory.
OBJECT_STORE_BYTES = 200_000_000
ADDRESS_LINE = "Ray is at "
# A socket's path has at most 103 bytes, of which Ray's names and our folder's take the rest.
LONGEST_PARENT = 22


def _scratch_parent() -> str | None:
    if sys.platform == "win32":
        return None
    for folder in (os.environ.get("RAY_TMPDIR"), tempfile.gettempdir(), "/tmp", "/dev/shm"):
        short = folder and len(os.fsencode(folder)) <= LONGEST_PARENT
        if folder and short and os.access(folder, os.W_OK):
            return folder
    raise Refusal(
        f"Ray needs a writable folder with a path of at most {LONGEST_PARENT} characters for its "
        "sockets. Name one in RAY_TMPDIR."
    )


def _provide_a_token() -> None:
    """Ray would keep its own in the home folder, which may be read-only."""
    kept = Path.home() / ".ray" / "auth_token"
    given = {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys()
    if not (given or os.access(kept, os.R_OK) or is_writable(kept.parent)):
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)


def _read_address(holder: "subprocess.Popen[str]") -> str:
    last = ""
    for last in holder.stdout or ():
        if last.startswith(ADDRESS_LINE):
            return last.removeprefix(ADDRESS_LINE).strip()
    raise Stopped(f"Ray did not start ({last.strip()})")


@contextmanager
def local_ray(node: Node, meanwhile: Callable[[], object] = lambda: None) -> Iterator[str]:
    """Yields its address. All its processes end with the block, or with this process.

    `meanwhile` runs in the seconds that Ray takes to start.
    """
    if "ray" not in sys.modules:
        # Without this, Ray listens on every interface and opens a socket toward a public DNS
        # server. It is read on import, and the driver must agree with the Ray that it joins.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    _provide_a_token()
    # Not Ray's own `ray` folder, which on a shared node belongs to whoever came first.
    scratch = tempfile.TemporaryDirectory(dir=_scratch_parent(), ignore_cleanup_errors=True)
    reaper = Reaper()
    try:
        with reaper.marking():
            holder = subprocess.Popen(
                [sys.executable, "-m", __name__, str(int(node.cpus)), str(int(node.gpus))],
                env=os.environ | {"RAY_TMPDIR": scratch.name},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                # Out of reach of Ctrl-C, after which the driver needs Ray to stop cleanly.
                start_new_session=True,
            )
        with holder:
            try:
                meanwhile()
                yield _read_address(holder)
            finally:
                holder.kill()
    finally:
        reaper.reap()
        scratch.cleanup()


def _hold(cpus: int, gpus: int) -> None:
    if sys.platform != "win32":
        # Slurm signals every process. Ray's inherit the mask, and outlast the driver's clean stop.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    # By default Ray's workers yield to everything else, and crawl on a machine that is in use.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # Tune trains in a thread, for which glibc would map each tensor over 64 MB afresh every step.
    os.environ.setdefault("MALLOC_ARENA_MAX", "1")
    import ray

    start_no_dashboard()
    ray.init(
        address="local",
        num_cpus=cpus,
        num_gpus=gpus,
        object_store_memory=OBJECT_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.ERROR,
    )
    print(f"{ADDRESS_LINE}{ray.get_runtime_context().gcs_address}", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _hold(*map(int, sys.argv[1:]))
