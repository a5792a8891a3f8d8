"""A search's Optuna study, which outlives the command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from orchestrator.search.plan import Search
from orchestrator.store import sqlite_uri
from trainers.data.cache import cache_root
from trainers.errors import Refusal
from trainers.files import require_writable
from trainers.identity import digest
from trainers.records import check_format

FILE = Path("optuna.db")
STUDY_FORMAT = 1
# The attribute of a trial whose loss stopped being finite. That is an answer, not a fault.
DIVERGED = "diverged"


def _storage() -> optuna.storages.RDBStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return optuna.storages.RDBStorage(sqlite_uri(FILE))
    except (SQLAlchemyError, RuntimeError, optuna.exceptions.OptunaError) as error:
        cause = str(error).splitlines()[0]
        raise Refusal(f"Cannot open {FILE}: {cause} Move it away, to start afresh.") from error


def answered(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """Those that count toward the search's size."""
    ends = (TrialState.COMPLETE, TrialState.PRUNED)
    return [each for each in trials if each.state in ends or DIVERGED in each.user_attrs]


def trials_left(search: Search, trials: list[FrozenTrial]) -> int:
    tried = [each.params for each in answered(trials)]
    if search.grid:
        return sum(point not in tried for point in search.grid)
    return max(0, search.trials - len(tried))


def stored_trials(search: Search) -> list[FrozenTrial]:
    """Creates nothing."""
    if not FILE.exists() or search.study_name not in optuna.get_all_study_names(_storage()):
        return []
    return optuna.load_study(study_name=search.study_name, storage=_storage()).trials


@contextmanager
def open_study(search: Search) -> Iterator[optuna.Study]:
    """With the trials that an earlier command left unfinished queued again."""
    require_writable(Path(), "Run the command from another folder.")
    lock = FileLock(cache_root() / "locks" / digest([str(FILE.absolute()), search.study_name]))
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise Refusal("Another command is running this search. Wait for it to end.") from error
    try:
        # A seed of its own for each command, or a restart would draw the same points again.
        seed = (search.usual.config.seed + len(stored_trials(search))) % 2**32
        study = optuna.create_study(
            storage=_storage(),
            sampler=optuna.samplers.TPESampler(seed=seed, constant_liar=True),
            study_name=search.study_name,
            direction="maximize",
            load_if_exists=True,
        )
        check_format(study.user_attrs.get("format", STUDY_FORMAT), STUDY_FORMAT, "The study")
        if not study.trials:
            study.set_user_attr("format", STUDY_FORMAT)
            study.enqueue_trial(search.grid[0] if search.grid else search.usual_point())
        for cut_short in study.get_trials(states=[TrialState.RUNNING]):
            study.enqueue_trial(cut_short.params)
            study.tell(cut_short.number, state=TrialState.FAIL)
        waiting = study.get_trials(states=[TrialState.WAITING])
        taken = [each.params for each in answered(study.trials)]
        taken += [each.system_attrs["fixed_params"] for each in waiting]
        for point in (each for each in search.grid if each not in taken):
            study.enqueue_trial(point)
        yield study
    finally:
        lock.release()
