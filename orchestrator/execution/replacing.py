"""Training a finished trial again. Its old result stands until the new one is whole.

The new one trains in the storage's staging folder. A tag on the old run says so, and is the last
thing to go, so a command that is killed at any point can be repeated.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from orchestrator.execution.backlog import Backlog
from orchestrator.execution.transfers import Transfers
from orchestrator.planning.plan import trials_of
from trainers.storage.identity import Evaluation, Trial, families


@dataclass
class _Family:
    """The stale trials that shared stages link, which are replaced together."""

    trials: list[Trial]
    evaluations: list[Evaluation]
    settled: bool = False


class Replacements:
    def __init__(self, backlog: Backlog, transfers: Transfers) -> None:
        self.transfers, self.tracker = transfers, transfers.tracker
        self.storage, self.staging = transfers.storage, transfers.storage.staging
        self.family_of = families(backlog.stale)
        found: dict[str, _Family] = defaultdict(lambda: _Family([], []))
        stale = {trial.id for trial in backlog.stale}
        for trial in backlog.stale:
            found[self.family_of[trial.id]].trials.append(trial)
        for each in (each for each in backlog.to_score if each.trial.id in stale):
            found[self.family_of[each.trial.id]].evaluations.append(each)
        self.families = {key: x for key, x in found.items() if any(map(self._ended, x.trials))}
        self.staged = {trial.id for each in self.families.values() for trial in each.trials}
        self.unfinished = [trial for trial in backlog.stale if trial.id not in self.staged]

    def _ended(self, trial: Trial) -> bool:
        return trial.id in self.tracker.runs.trained or bool(self.storage.training(trial))

    def begin(self, afresh: Collection[str]) -> None:
        """Trials that are not in `afresh` go on from where an earlier command left them."""
        runs, restarted = self.tracker.runs, set(afresh)
        for trial in self.unfinished:
            self.storage.forget(trial)
            self.tracker.discard(trial)
        for family in self.families.values():
            for trial in trials_of(family.evaluations):
                if trial.id not in self.staged:
                    if self.storage.training(trial):
                        self.staging.take(trial, self.storage)
                    continue
                if trial.id in runs.run_ids and trial.id not in runs.being_redone:
                    restarted.add(trial.id)
                if trial.chain_ids & restarted:
                    self.staging.forget(trial)
                if trial.id not in runs.deleted:
                    # What only the storage holds needs a run too, to bear the tag.
                    self.transfers.record_training(trial)
                self.tracker.note_redo(trial, wanted=True)

    def settle(self, trial_id: str, failed: Collection[str] = ()) -> None:
        """Swaps its family in if it is whole. If what has an old result has failed, that stays."""
        family = self.families.get(self.family_of[trial_id])
        if family is None or family.settled:
            return
        lacking = [each for each in family.evaluations if not self.staging.evaluation(each)]
        if any(each.trial.chain_ids.isdisjoint(failed) for each in lacking):
            return
        if any(each.id in self.tracker.runs.evaluated for each in lacking):
            for trial in family.trials:
                self.tracker.note_redo(trial, wanted=False)
        else:
            self._swap(family)
        family.settled = True

    def end(self, failed: Collection[str]) -> None:
        """Once no worker or runner looks at the staging folder any more."""
        for key, family in self.families.items():
            self.settle(key, failed)
            for trial in trials_of(family.evaluations) if family.settled else ():
                self.staging.forget(trial)

    def _swap(self, family: _Family) -> None:
        # Later stages first: while a stage's old run stands, all that builds on it is stale.
        for trial in filter(self.staging.training, reversed(trials_of(family.evaluations))):
            if trial.id in self.staged:
                self.storage.take(trial, self.staging)
                own = [each for each in family.evaluations if each.trial.id == trial.id]
                self.transfers.replace(trial, own)
            elif not self.storage.training(trial):
                self.storage.take(trial, self.staging)
                self.transfers.record_training(trial)
