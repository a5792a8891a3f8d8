"""Which of a sweep's models to use, and how to get it."""

import shlex
from collections.abc import Iterator

from orchestrator.aggregate import Records
from orchestrator.names import trial_name
from orchestrator.plan import Plan
from orchestrator.store import Store
from trainers.identity import Evaluation


def best_models(plan: Plan, records: Records, store: Store) -> Iterator[str]:
    """For each data set, by validation accuracy: to choose by the test would flatter the choice."""
    groups: dict[tuple[str, str, int], list[Evaluation]] = {}
    for each in plan.evaluations:
        # COMET cannot be used on photos whose parts nobody has marked.
        if each.id in records and each.config.explains_by != "given parts":
            config = each.config
            groups.setdefault((config.dataset, config.task, config.ways), []).append(each)
    for group in groups.values():
        best = max(group, key=lambda each: records[each.id].val_accuracy)
        explained = [each for each in group if each.config.explains_by]
        best_explained = max(explained, key=lambda x: records[x.id].val_accuracy, default=best)
        for each, kind in {best_explained: "explainable model", best: "model"}.items():
            run_id, accuracy = store.holders[each.id].run_id, records[each.id].val_accuracy
            fetch = ["mlflow", "artifacts", "download", "-r", run_id, "-a", "model.pt", "-d", "."]
            name = trial_name(each.trial, plan.budget)
            yield f"Best {kind}, at {accuracy:.1f}% in validation: {name}\n  {shlex.join(fetch)}"
    if groups:
        yield "Use one with: python -m trainers.predict model.pt --support EXAMPLES PHOTOS"
