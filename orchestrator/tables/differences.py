"""The difference between any two figures of a column, for an author to cite."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from orchestrator.manifest import Cell, TableManifest
from orchestrator.tables.intervals import Estimate
from orchestrator.tables.verdicts import Records, differences, done, mean_of, observed, paired

# Pairs grow as its square. A longer column has only those of its claims.
MOST_ROWS = 20
# A bundle may hold any text in place of one.
QUOTED_FIGURE = re.compile(r"([0-9]*\.?[0-9]+)(?: ± ([0-9]*\.?[0-9]+))?")


@dataclass(frozen=True)
class Difference:
    row: str
    rival: str
    column: str
    measure: str
    # The row less its rival, in points or seconds.
    mean: float
    # Only where the two met the same episodes, on the seeds that both have.
    ci95: float | None = None


def _between(cell: Cell, rival: Cell, records: Records) -> Difference:
    place = cell.row, rival.row, cell.column, cell.measure
    pairs = paired(cell, rival, records) if cell.test == rival.test else []
    # A score of explanations leaves out the episodes that it cannot be had for.
    if not pairs or len({len(observed(x, cell.measure)) for xs in pairs for x in xs}) > 1:
        return Difference(*place, mean_of(cell, records) - mean_of(rival, records))
    estimate = Estimate.of(differences(pairs, cell.measure))
    return Difference(*place, estimate.mean, estimate.half_width())


def _one_way(table: TableManifest, records: Records) -> Iterator[Difference]:
    columns: dict[str, list[Cell]] = {}
    for cell in (each for each in table.cells if done(each, records)):
        columns.setdefault(cell.column, []).append(cell)
    claimed = {(frozenset((x.row, x.against)), x.column) for x in table.comparisons}
    for column, cells in columns.items():
        for cell, rival in itertools.combinations(cells, 2):
            if len(cells) <= MOST_ROWS or (frozenset((cell.row, rival.row)), column) in claimed:
                yield _between(cell, rival, records)
    for quote in table.quotes:
        if not (figure := QUOTED_FIGURE.fullmatch(quote.figure)):
            continue
        for cell in columns.get(quote.column, []):
            gap = mean_of(cell, records) - float(figure[1])
            yield Difference(cell.row, quote.row, cell.column, cell.measure, gap)


def every_difference(table: TableManifest, records: Records) -> Iterator[Difference]:
    for each in _one_way(table.named_for_its_data(), records):
        yield each
        yield replace(each, row=each.rival, rival=each.row, mean=-each.mean)
