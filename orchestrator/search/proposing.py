"""Choosing a search's next combination, which is never one that it has tried."""

import itertools
from collections.abc import Iterator

import optuna
from optuna.trial import FrozenTrial, TrialState

from orchestrator.planning.searches import Point, Search
from orchestrator.search.study import FAILED, answered

# Of Optuna's draws in a row that may be repeats, before the untried points are gone through.
MOST_REPEATS = 20


def _drawn(search: Search, known: list[FrozenTrial], seed: int) -> Iterator[Point]:
    """From a copy of the study, so that the repeats leave no trace in the real one."""
    sampler = optuna.samplers.TPESampler(seed=seed % 2**32, constant_liar=True)
    copy = optuna.create_study(sampler=sampler, direction="maximize")
    copy.add_trials(known)
    if not known:
        copy.enqueue_trial(search.usual_point)
    for _ in range(MOST_REPEATS):
        yield copy.ask(search.distributions).params


def ask(study: optuna.Study, search: Search, since: int) -> optuna.Trial:
    """First what was cut short. What failed in trial `since` or later is passed over."""
    ranges = search.distributions
    # A command that was killed may have stored only some of a trial's values.
    trials = [x for x in study.get_trials(deepcopy=False) if x.params.keys() == ranges.keys()]
    known = answered(trials) + [each for each in trials if each.state == TrialState.RUNNING]
    failed = [each for each in trials if FAILED in each.user_attrs]
    taken = {search.id_at(x.params) for x in (*known, *(x for x in failed if x.number >= since))}
    points = itertools.chain(
        (each.params for each in trials if FAILED not in each.user_attrs),
        _drawn(search, known, search.usual.config.seed + len(trials)),
        search.every_point(),
    )
    point = next(each for each in points if (key := search.id_at(each)) and key not in taken)
    study.enqueue_trial(search.rounded(point))
    return study.ask(ranges)
