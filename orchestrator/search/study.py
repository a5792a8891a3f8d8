"""A search's Optuna study, which outlives the command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna
from filelock import FileLock, Timeout
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import SQLAlchemyError

from orchestrator.search.plan import Search
from orchestrator.tracking.mlflow_store import sqlite_uri
from trainers.common.cache import cache_root
from trainers.common.digests import digest
from trainers.common.files import require_writable
from trainers.common.formats import check_format
from trainers.errors import Refusal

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


def try_again(study: optuna.Study, number: int) -> None:
    """Ends a trial that was cut short, and queues its point."""
    study.enqueue_trial(study.trials[number].params)
    study.tell(number, state=TrialState.FAIL)


def ask(study: optuna.Study, search: Search, since: int) -> optuna.Trial:
    """The next trial. A grid's point that failed in trial `since` or later is passed over."""
    if search.grid and not study.get_trials(states=[TrialState.WAITING]):
        running = study.get_trials(states=[TrialState.RUNNING])
        taken = [x.params for x in (*answered(study.trials), *running, *study.trials[since:])]
        if untried := [point for point in search.grid if point not in taken]:
            study.enqueue_trial(untried[0])
    return study.ask(search.distributions)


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
            try_again(study, cut_short.number)
        yield study
    finally:
        lock.release()
