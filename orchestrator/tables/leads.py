"""Which row leads in each of a table's columns, and by how much."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.manifest import TIMES, Cell, TableManifest
from orchestrator.tables.intervals import Estimate
from orchestrator.tables.verdicts import Records, differences, done, mean_of, paired


@dataclass(frozen=True)
class Lead:
    """Picked after the results were seen, so it is no claim and has no verdict."""

    column: str
    row: str
    second: str
    in_seconds: bool
    size: float
    # None where the two have different seeds, or a time has only one.
    ci95: float | None
    seeds: int


def leads(table: TableManifest, records: Records) -> Iterator[Lead]:
    """Of accuracies and times. Among explanations' scores, more is not always better."""
    columns: dict[str, list[tuple[float, Cell]]] = {}
    for cell in (each for each in table.cells if each.measure in ("accuracy", *TIMES)):
        if done(cell, records) and not cell.saw_test_classes:
            columns.setdefault(cell.column, []).append((mean_of(cell, records), cell))
    for column, ranked in columns.items():
        timed = ranked[0][1].measure in TIMES
        # Rows that differ in shots or data answer different questions.
        if len(ranked) < 2 or len({cell.test for _, cell in ranked}) > 1:
            continue
        (best, cell), (next_best, second), *_ = sorted(
            ranked, key=lambda x: x[0], reverse=not timed
        )
        pairs = paired(cell, second, records)
        # With unequal seeds, the paired interval would be around another figure than the table's.
        even = len(pairs) == max(len(paired(each, each, records)) for each in (cell, second))
        ci95 = Estimate.of(differences(pairs, cell.measure)).half_width() if even else None
        yield Lead(column, cell.row, second.row, timed, abs(best - next_best), ci95, len(pairs))
