"""Slurm's own commands: what a job asks for, whether it would be accepted, and what is queued."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import NamedTuple

from orchestrator.compute.allotment import Request
from trainers.common.cache import cache_root
from trainers.common.files import require_locks
from trainers.errors import Refusal

# A sweep sets these itself, or would not work with them.
TAKEN = {
    *("job-name", "output", "error", "open-mode", "signal", "array", "wrap", "wait"),
    *("nodes", "ntasks", "ntasks-per-node", "cpus-per-task", "no-requeue", "clusters"),
}
GPU_OPTIONS = {"gpus", "gpus-per-node", "gpus-per-task"}
# Jobs are submitted without SBATCH_ variables, which would override --slurm. These are kept.
FROM_ENVIRONMENT = ("account", "partition", "qos", "wckey")
# These would filter a listing, or change the dry run.
OVERRIDING = ("SBATCH_", "SQUEUE_", "SINFO_", "SCANCEL_")
PATIENCE_SECONDS = 120
# Short jobs start sooner, and one that needs longer is requeued.
USUAL_TIME = "4:00:00"
# Without a count, srun starts a task for each CPU that the job was given beyond those it asked for.
ONE_TASK = {"nodes": "1", "ntasks": "1"}
# Slurm's words for a user, an account or a QOS that has as many jobs queued as it may.
QUEUE_IS_FULL = re.compile(r"(Max|Grp)SubmitJob")
# The reasons for waiting that do not pass as other jobs end. squeue's manual lists them all.
NEVER_STARTS = re.compile(
    r"held|JobHold|PerJob|PerNode|^QOSMin|Grp\w*(?<!Run)Minutes|GrpWall|^Partition|^Invalid"
    r"|NotAllowed|BadConstraints|NeverSatisfied|MaxMemPerLimit|ReqNodeNotAvail, Unavailable",
    re.IGNORECASE,
)


class Queued(NamedTuple):
    id: str
    state: str
    reason: str

    @property
    def is_stuck(self) -> bool:
        return self.state != "RUNNING" and bool(NEVER_STARTS.search(self.reason))


def _run(*command: str) -> "subprocess.CompletedProcess[str]":
    env = {name: value for name, value in os.environ.items() if not name.startswith(OVERRIDING)}
    try:
        return subprocess.run(
            command, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"{command[0]} did not answer")


def check_options(options: Mapping[str, str]) -> None:
    for name, value in options.items():
        if not re.fullmatch(r"[a-z][a-z-]+", name) or any(x.startswith(name) for x in TAKEN):
            raise Refusal(
                f"--slurm cannot take {name!r}. It takes sbatch's long options, such as "
                f"partition=gpu, except for: {', '.join(sorted(TAKEN))}."
            )
        if not value.isprintable():
            raise Refusal(f"--slurm {name} must be one line of text, not {value!r}.")


def asks_for_a_gpu(options: Mapping[str, str]) -> bool:
    return bool(GPU_OPTIONS & options.keys()) or "gpu" in options.get("gres", "")


def _partition_has_gpus(options: Mapping[str, str]) -> bool:
    wanted = options.get("partition", "").split(",")
    lines = _run("sinfo", "--noheader", "--format=%P %G").stdout.splitlines()
    # A star marks the default partition.
    return any(
        "gpu" in gres and (name.rstrip("*") in wanted if any(wanted) else name.endswith("*"))
        for name, _, gres in (line.partition(" ") for line in lines)
    )


def job_options(given: Mapping[str, str], request: Request) -> dict[str, str]:
    """With the trial's CPUs and GPUs. Refuses what Slurm would."""
    if not shutil.which("sbatch"):
        raise Refusal("--slurm needs sbatch, which is not on the PATH. Run it on a login node.")
    if not find_spec("submitit"):
        raise Refusal("--slurm needs submitit. In the checkout, run: pip install '.[slurm]'")
    require_locks(cache_root(), "Set FEWSHOT_CACHE to a folder on another.")
    usual = {name: os.environ.get(f"SBATCH_{name.upper()}") for name in FROM_ENVIRONMENT}
    given = {name: value for name, value in usual.items() if value} | dict(given)
    options, gpus = {"time": USUAL_TIME, **given, **ONE_TASK}, request.gpus
    options["cpus-per-task"] = str(request.cpus)
    if gpus is None:
        gpus = "cuda" in request.devices or (
            "auto" in request.devices and _partition_has_gpus(given)
        )
    if not float(gpus).is_integer():
        raise Refusal(f"Slurm gives whole GPUs, so --gpus-per-trial cannot be {gpus:g}.")
    if gpus and not asks_for_a_gpu(options):
        options["gpus-per-node"] = str(int(gpus))
    flags = (f"--{name}={value}" for name, value in options.items())
    tried = _run("sbatch", "--test-only", *flags, "--wrap=true")
    # The jobs that fill the queue may be this sweep's own, and others' will end.
    if tried.returncode and not QUEUE_IS_FULL.search(tried.stderr):
        raise Refusal(f"Slurm would not take a trial's job: {' '.join(tried.stderr.split())}")
    return options


def queue() -> dict[str, Queued] | None:
    """This user's jobs, by name. None if Slurm does not answer."""
    listing = _run("squeue", "--me", "--all", "--noheader", "--format=%i|%T|%r|%j")
    rows = (line.split("|", 3) for line in listing.stdout.splitlines() if line.count("|") >= 3)
    return None if listing.returncode else {name: Queued(*facts) for *facts, name in rows}


def cancel(job_ids: Iterable[str]) -> None:
    if ids := list(job_ids):
        _run("scancel", *ids)
