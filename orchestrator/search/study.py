"""The searches' Optuna studies, which outlive the command."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from orchestrator.manifest import Tuning
from orchestrator.planning.searches import Search
from orchestrator.tracking.mlflow_store import sqlite_uri
from trainers.common.cache import cache_root
from trainers.common.digests import digest
from trainers.common.files import require_writable
from trainers.common.formats import check_format
from trainers.errors import Refusal

FILE = Path("optuna.db")
# 2 added the attributes FAILED and SECONDS.
STUDY_FORMAT = 2
# A trial's attributes. A loss that stopped being finite is an answer, and not a fault. A trial that
# Optuna holds as failed, and that has neither of the two reasons, was only cut short.
TRIAL_ID, DIVERGED, FAILED = "trial_id", "diverged", "failed"
# By the id of each of its stages, how long that has trained.
SECONDS = "seconds"


def answered(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    ends = (TrialState.COMPLETE, TrialState.PRUNED)
    return [each for each in trials if each.state in ends or DIVERGED in each.user_attrs]


def complete(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    return [each for each in trials if each.state == TrialState.COMPLETE]


def counting(search: Search, trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """The first distinct ones, so that no row gains from a study that another has extended."""
    distinct: dict[str | None, FrozenTrial] = {}
    for each in answered(trials):
        if len(distinct) >= search.trials and complete(list(distinct.values())):
            break
        if (key := search.id_at(each.params)) not in distinct or complete([each]):
            distinct[key] = each
    return list(distinct.values())


def trials_left(search: Search, trials: list[FrozenTrial]) -> int:
    return max(0, search.size - len(counting(search, trials)))


def _seconds(trial: FrozenTrial) -> dict[str, float]:
    """In format 1, a trial has only its wall time."""
    whole = {trial.user_attrs[TRIAL_ID]: trial.duration.total_seconds() if trial.duration else 0}
    return dict(trial.user_attrs.get(SECONDS, whole))


def tuning_of(search: Search, trials: list[FrozenTrial]) -> Tuning:
    """It has a winner only once the search is whole."""
    tried, seconds = counting(search, trials), dict[str, float]()
    for stage, taken in (pair for each in tried for pair in _seconds(each).items()):
        seconds[stage] = max(taken, seconds.get(stage, 0))
    tuning = replace(
        search.awaited,
        tried=len(tried),
        finished=len(complete(tried)),
        exhausted=search.room <= min(search.trials, len(tried)),
        trial_seconds={stage: taken for stage, taken in seconds.items() if taken},
    )
    if len(tried) < search.size or not tuning.finished:
        return tuning
    best = max(complete(tried), key=lambda each: each.values[0])
    return replace(tuning, winner=search.options_at(best.params), val_accuracy=best.value)


class Studies:
    """A study's name is that of the first table to need it, and then `Search.study`."""

    @cached_property
    def storage(self) -> optuna.storages.RDBStorage:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            return optuna.storages.RDBStorage(sqlite_uri(FILE))
        except (SQLAlchemyError, RuntimeError, optuna.exceptions.OptunaError) as error:
            cause = str(error).splitlines()[0]
            raise Refusal(f"Cannot open {FILE}: {cause} Move it away, to start afresh.") from error

    def _find(self, key: str, table: str) -> optuna.Study | None:
        names = optuna.get_all_study_names(self.storage) if FILE.exists() else []
        if not (names := [name for name in names if name.endswith(f"-{key}")]):
            return None
        name = own if (own := f"{table}-{key}") in names else names[0]
        study = optuna.load_study(study_name=name, storage=self.storage)
        check_format(study.user_attrs.get("format", STUDY_FORMAT), STUDY_FORMAT, "The study")
        return study

    def trials(self, key: str, table: str) -> list[FrozenTrial]:
        """Creates nothing."""
        return study.get_trials(deepcopy=False) if (study := self._find(key, table)) else []

    def progress(self, key: str, table: str) -> tuple[int, list[str], str]:
        """The trials answered, the stages of those that run, and why the last that failed did."""
        trials = self.trials(key, table)
        running = (each for each in trials if each.state == TrialState.RUNNING)
        faults = [each.user_attrs[FAILED] for each in trials if FAILED in each.user_attrs]
        if trials and all(DIVERGED in each.user_attrs for each in trials):
            faults.append("every trial has diverged")
        stages = [stage for each in running for stage in each.user_attrs.get(SECONDS, ())]
        return len(answered(trials)), stages, faults[-1] if faults else ""

    @contextmanager
    def open(self, search: Search) -> Iterator[optuna.Study]:
        """With the trials that an earlier command left unfinished marked as cut short."""
        require_writable(Path(), "Run the command from another folder.")
        lock = FileLock(cache_root() / "locks" / digest([str(FILE.absolute()), search.study]))
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise Refusal(
                f"Another command is running the search of {search.name}. Wait for it to end."
            ) from error
        try:
            study = self._find(search.study, search.table) or optuna.create_study(
                storage=self.storage,
                study_name=f"{search.table}-{search.study}",
                direction="maximize",
            )
            study.set_user_attr("format", STUDY_FORMAT)
            for _ in study.get_trials(states=[TrialState.WAITING]):
                study.ask(search.distributions)
            for each in study.get_trials(states=[TrialState.RUNNING]):
                study.tell(each.number, state=TrialState.FAIL)
            yield study
        finally:
            lock.release()
