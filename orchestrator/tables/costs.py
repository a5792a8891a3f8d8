"""What some tables cost, from the record alone. A trial counts once, however many cells use it."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.manifest import TableManifest
from orchestrator.tables.verdicts import Records
from orchestrator.tracking.mlflow_store import TRIALS, MlflowStore
from orchestrator.tracking.trial_facts import TrialFacts
from trainers.storage.records import EvaluationRecord

TESTED, EARLIER, SEARCHED, UNFINISHED, TESTS = KINDS = (
    "tested model",
    "earlier stage",
    "further search trial",
    "trial without a result",
    "test",
)


@dataclass(frozen=True)
class Stored:
    """The store's runs, read once."""

    by_trial: dict[str, TrialFacts]
    # The run that holds its record, which a later training of that trial may have replaced.
    by_evaluation: dict[str, TrialFacts]
    # By evaluation, its plugins' digests, which old runs have without their names.
    plugins: dict[str, list[str]]

    @classmethod
    def read(cls, store: MlflowStore) -> "Stored":
        runs = {x.info.run_id: TrialFacts.of(x) for x in reversed(list(store.runs(TRIALS)))}
        return cls(
            {each.trial_id: each for each in runs.values() if each.trial_id},
            {key: runs[run.run_id] for key, run in store.holders.items() if run.run_id in runs},
            store.plugins,
        )

    def stage_ids(self, record: EvaluationRecord, table: TableManifest) -> list[str]:
        """First to last. Old manifests list none, and a first stage's run may be gone."""
        ids = list(table.stages.get(record.evaluation_id, [record.trial_id]))
        while len(ids) < len(record.stage_seconds):
            facts = self.by_trial.get(ids[0])
            ids.insert(0, (facts and facts.first_stage) or f"before {ids[0]}")
        return ids

    def stages(self, record: EvaluationRecord, table: TableManifest) -> list[TrialFacts | None]:
        *earlier, _ = self.stage_ids(record, table)
        return [*map(self.by_trial.get, earlier), self.by_evaluation.get(record.evaluation_id)]


@dataclass(frozen=True)
class Cost:
    kind: str
    seconds: float
    # Empty if it was not recorded.
    hardware: str


def _uses(table: TableManifest, records: Records, stored: Stored) -> Iterator[tuple[str, Cost]]:
    def cost(kind: str, trial: str, seconds: float) -> tuple[str, Cost]:
        facts = stored.by_trial.get(trial.split()[0])
        return trial, Cost(kind, seconds, facts.hardware if facts else "")

    for evaluation in table.evaluation_ids():
        if record := records.get(evaluation):
            ids = stored.stage_ids(record, table)
            for trial, seconds in zip(ids[::-1], record.stage_seconds[::-1], strict=False):
                yield cost(TESTED if trial == record.trial_id else EARLIER, trial, seconds)
            yield f"test {evaluation}", Cost(TESTS, record.test_seconds, record.hardware)
            continue
        for facts in filter(None, map(stored.by_trial.get, table.stages.get(evaluation, []))):
            yield cost(UNFINISHED, facts.trial_id, facts.seconds or 0)
    for tuning in filter(None, (cell.tuning for cell in table.cells)):
        yield from (cost(SEARCHED, *each) for each in tuning.trial_seconds.items())


def costs(tables: list[TableManifest], records: Records, stored: Stored) -> dict[str, Cost]:
    """By trial or test. One that served several ends counts under the first of KINDS."""
    uses = [each for table in tables for each in _uses(table, records, stored)]
    return dict(sorted(uses, key=lambda each: -KINDS.index(each[1].kind)))
