"""Which of a sweep's models to use, and how to get it."""

import shlex
from collections.abc import Collection, Iterator

from orchestrator.planning.plan import Plan
from orchestrator.tables.verdicts import Records
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.run_names import trial_name
from trainers.config import Config
from trainers.options import Value, options_of
from trainers.storage.identity import Evaluation

# Models that agree on these were validated on the same episodes, and so can be ranked.
VALIDATION = ("dataset", "task", "ways", "shots", "queries", "val_episodes", "test_classes")


def _predict_can_use(evaluation: Evaluation) -> bool:
    """New photos have no marks, and a model file has its method's default scoring options."""
    scored, saved = (each.config.for_new_photos(False) for each in (evaluation, evaluation.trial))
    own = options_of(type(scored)).keys() - options_of(Config).keys()
    # A transductive model's validation accuracy rests on many queries, evenly spread over classes.
    usable = scored.marks_read != "all" and not scored.transductive
    return usable and all(getattr(scored, x) == getattr(saved, x) for x in own)


def best_models(
    plan: Plan, records: Records, store: MlflowStore, imported: Collection[str] = ()
) -> Iterator[str]:
    """Among like ones, by validation accuracy: to choose by the test would flatter the choice."""
    groups: dict[tuple[Value, ...], list[Evaluation]] = {}
    for each in plan.evaluations:
        if each.id in records and each.trial.id not in imported and _predict_can_use(each):
            read = [key for key in VALIDATION if key not in each.config.unread()]
            like = (
                *(getattr(each.config, x) for x in read),
                each.config.val_ways or each.config.ways,
            )
            groups.setdefault(like, []).append(each)
    for group in groups.values():
        best = max(group, key=lambda each: records[each.id].val_accuracy)
        explained = [each for each in group if each.config.explanation_kind]
        best_explained = max(explained, key=lambda x: records[x.id].val_accuracy, default=best)
        for each, kind in {best_explained: "explainable model", best: "model"}.items():
            run_id, accuracy = store.holders[each.id].run_id, records[each.id].val_accuracy
            fetch = ["mlflow", "artifacts", "download", "-r", run_id, "-a", "model.pt", "-d", "."]
            name = trial_name(each.trial, plan.budget)
            marked = each.config.marks_read == "examples"
            how = "validation with the examples' parts marked" if marked else "validation"
            yield f"Best {kind}, at {accuracy:.1f}% in {how}: {name}\n  {shlex.join(fetch)}"
    if groups:
        yield "Use one with: python -m trainers.predict model.pt --support EXAMPLES PHOTOS"
