"""A table's claims, from the words in its file to the pairs of cells that test them."""

from dataclasses import dataclass

from orchestrator.manifest import Cell, Comparison
from orchestrator.selection import Filter
from orchestrator.shapes import as_choice, as_mapping, as_number, as_text, as_texts
from trainers.errors import Refusal

KEYS = {"says", "row", "against", "margin", "where", "of"}
# Cells that agree on these meet the same test episodes.
PAIRING = ("task", "dataset", "ways", "shots", "test_episodes", "test_queries")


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


def read_claims(content: object, measures: tuple[str, ...]) -> list[Claim]:
    if not isinstance(content, list):
        raise Refusal("claims must be a list, each with says, row and against.")
    return [_claim(as_mapping(entry, "each of claims", KEYS), measures) for entry in content]


def _claim(entry: dict[str, object], measures: tuple[str, ...]) -> Claim:
    if absent := [key for key in ("says", "row", "against") if not entry.get(key)]:
        raise Refusal(f"a claim has no {absent[0]}. Each needs says, row and against.")
    where = as_mapping(entry.get("where", {}), "where")
    claim = Claim(
        as_text(entry["says"], "says"),
        as_text(entry["row"], "row"),
        list(dict.fromkeys(as_texts(entry["against"], "against"))),
        as_number(entry.get("margin", "0"), "margin"),
        {key: as_texts(values, key) for key, values in where.items()},
        as_choice(entry.get("of", measures[0]), "of", measures),
    )
    if claim.row in claim.against:
        raise Refusal(f"the claim {claim.says!r} compares {claim.row!r} with itself.")
    return claim


def comparisons_of(claim: Claim, cells: list[Cell]) -> list[Comparison]:
    """One for each column and rival. A row that an override changed has lost its claims."""
    by_place = {(cell.row, cell.column): cell for cell in cells if cell.measure == claim.measure}
    own = [cell for cell in by_place.values() if cell.row == claim.row]
    found = []
    for against in claim.against:
        for cell in (each for each in own if Filter(claim.where).matches(each.options)):
            if not (rival := by_place.get((against, cell.column))):
                continue
            if unlike := [key for key in PAIRING if cell.options[key] != rival.options[key]]:
                raise Refusal(
                    f"the claim {claim.says!r} compares rows that differ in {unlike[0]}, so they "
                    "meet different test episodes. Vary that under columns."
                )
            found.append(Comparison(claim.says, cell.row, against, cell.column, claim.margin))
    return found or [Comparison(claim.says, claim.row, ", ".join(claim.against), "", claim.margin)]
