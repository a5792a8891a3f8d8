"""A table's claims, from the words in its file to the pairs of cells that test them."""

from dataclasses import dataclass

from orchestrator.manifest import PAIRING, Cell, Comparison
from orchestrator.planning.selection import Filter
from orchestrator.planning.sweep_schema import ClaimEntry
from trainers.errors import Refusal, unknown


@dataclass(frozen=True)
class Claim:
    """`row` beats each of `against`, or with a margin falls less than that behind."""

    says: str
    row: str
    against: list[str]
    margin: float
    # Keeps the columns that have these options.
    where: dict[str, list[str]]
    measure: str
    # From a table that this one extends, whose columns it may have replaced.
    inherited: bool = False


def read_claim(entry: ClaimEntry, measures: tuple[str, ...]) -> Claim:
    if (measure := entry.of or measures[0]) not in measures:
        raise unknown("of", measure, measures)
    if entry.row in entry.against:
        raise Refusal(f"the claim {entry.says!r} compares {entry.row!r} with itself.")
    against = list(dict.fromkeys(entry.against))
    return Claim(entry.says, entry.row, against, entry.margin, entry.where, measure)


def comparisons_of(claim: Claim, cells: list[Cell]) -> list[Comparison]:
    """One for each column and rival. A row that an override changed has lost its claims."""
    by_place = {(cell.row, cell.column): cell for cell in cells if cell.measure == claim.measure}
    own = [cell for cell in by_place.values() if cell.row == claim.row]
    found = []
    for against in claim.against:
        for cell in (each for each in own if Filter(claim.where).matches(each.options)):
            if not (rival := by_place.get((against, cell.column))):
                continue
            if unlike := [key for key in PAIRING if cell.tested[key] != rival.tested[key]]:
                raise Refusal(
                    f"the claim {claim.says!r} compares rows that differ in {unlike[0]}, so they "
                    "meet different test episodes. Vary that under columns."
                )
            found.append(Comparison(claim.says, cell.row, against, cell.column, claim.margin))
    return found or [Comparison(claim.says, claim.row, ", ".join(claim.against), "", claim.margin)]
