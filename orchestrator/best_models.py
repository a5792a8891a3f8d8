"""Which of a sweep's models to use, and how to get it."""

import shlex
from collections.abc import Collection, Iterator

from orchestrator.aggregate import Records
from orchestrator.names import trial_name
from orchestrator.plan import Plan
from orchestrator.store import Store
from trainers.identity import Evaluation


def _predict_can_use(evaluation: Evaluation) -> bool:
    """COMET needs every photo marked, and a model file weights its concepts the default way."""
    scored, saved = evaluation.config.values(), evaluation.trial.config.values()
    same_weights = scored.get("weighting") == saved.get("weighting")
    return same_weights and evaluation.config.explains_by != "given parts"


def best_models(
    plan: Plan, records: Records, store: Store, imported: Collection[str] = ()
) -> Iterator[str]:
    """For each data set, by validation accuracy: to choose by the test would flatter the choice."""
    groups: dict[tuple[str, str, int], list[Evaluation]] = {}
    for each in plan.evaluations:
        if each.id in records and each.trial.id not in imported and _predict_can_use(each):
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
            marked = each.config.values().get("support_parts") == "annotated"
            how = "validation with the examples' parts marked" if marked else "validation"
            yield f"Best {kind}, at {accuracy:.1f}% in {how}: {name}\n  {shlex.join(fetch)}"
    if groups:
        yield "Use one with: python -m trainers.predict model.pt --support EXAMPLES PHOTOS"
