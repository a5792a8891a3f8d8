"""`--seeds auto`: a plan at its most seeds, of which each cell takes only as many as it needs."""

from collections.abc import Mapping
from dataclasses import replace

from orchestrator.planning.plan import Place, Plan, trials_of

USUAL_ANALYSES = (3, 5, 10, 20, 40)


def analyses_up_to(most_seeds: int) -> list[int]:
    """Few, since each analysis makes every verdict stricter."""
    return [*(count for count in USUAL_ANALYSES if count < most_seeds), most_seeds]


def with_seeds(plan: Plan, analyses: list[int], seeds: Mapping[Place, int]) -> Plan:
    """A cell that `seeds` does not name gets those of the first analysis."""
    if not analyses:
        return plan
    tables = []
    for table in plan.manifest.tables:
        counts = (seeds.get((table.name, x.row, x.column), analyses[0]) for x in table.cells)
        pairs = zip(table.cells, counts, strict=True)
        cells = [replace(cell, evaluations=cell.evaluations[:count]) for cell, count in pairs]
        tables.append(replace(table, cells=cells, interim_analyses=analyses))
    kept = {each for table in tables for each in table.evaluation_ids()}
    evaluations = [each for each in plan.evaluations if each.id in kept]
    trials = {trial.id for trial in trials_of(evaluations)}
    redo = [trial for trial in plan.redo if trial.id in trials]
    manifest = replace(plan.manifest, tables=tables)
    awaited = {key: each for key, each in plan.awaited.items() if key in kept}
    return replace(plan, manifest=manifest, evaluations=evaluations, redo=redo, awaited=awaited)
