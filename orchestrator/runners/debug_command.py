"""The command that runs one of a job's trials again, in the user's own process."""

import shlex
from contextlib import suppress
from subprocess import SubprocessError

from orchestrator.runners.jobs import Job
from trainers import plugins
from trainers.common.files import from_here
from trainers.config import Config
from trainers.data import datasets
from trainers.errors import Refusal
from trainers.options import Value, show
from trainers.storage.disk import DISK
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import DEFAULT_FOLDER
from trainers.training.budgets import load_budget


def options_to_type(config: Config, budget: str) -> dict[str, Value]:
    """Those from which that budget makes this config again, without the recipe that set them."""
    wanted = {k: v for k, v in config.values().items() if config.reads(k) and k != "recipe"}
    deciding = ("method", "dataset", "backbone", *["task"] * config.classifies)
    given = {key: wanted[key] for key in deciding if key in wanted}
    # Some options are sound only together, and a node may not know an encoder. Then all are given.
    with suppress(Refusal, OSError, SubprocessError):
        while True:
            made = load_budget(budget).resolve(given).values()
            differing = {key: wanted[key] for key in wanted if made[key] != wanted[key]}
            if not differing:
                return given
            if differing.keys() <= given.keys():
                break
            given |= differing
    return wanted


def debug_command(evaluation: Evaluation, job: Job) -> str:
    """To be typed where the sweep's command was."""
    config, words = evaluation.config, ["python", "-m", "trainers.train", "--debug"]
    for plugin in plugins.behind(*config.every_stage):
        words.append(f"--plugin={from_here(plugin.folder / plugin.module, job.here)}")
    storage = job.storage.root if job.storage.files == DISK else job.here / DEFAULT_FOLDER
    for flag, folder, usual in (
        ("data", job.data, datasets.DEFAULT_FOLDER),
        ("out", storage, DEFAULT_FOLDER),
    ):
        if folder != job.here / usual:
            words.append(f"--{flag}={from_here(folder, job.here)}")
    words += [f"--budget={job.budget}", f"--threads={job.threads}"]
    words += [f"{key}={show(value)}" for key, value in options_to_type(config, job.budget).items()]
    return shlex.join(words)
