"""Which figures are bold: the best of a column, and those that cannot be told from it."""

from collections.abc import Iterator
from dataclasses import dataclass

from orchestrator.manifest import TIMES, Cell, TableManifest
from orchestrator.tables.intervals import ALPHA, Estimate
from orchestrator.tables.verdicts import Records, differences, done, mean_of, paired
from trainers.common.words import listed


@dataclass(frozen=True)
class Bold:
    # Rows and columns.
    places: set[tuple[str, str]]
    # Names the test, for a caption.
    note: str


def _contests(table: TableManifest, records: Records) -> Iterator[list[Cell]]:
    """The cells that compete. Among explanations' scores, more is not always better."""
    groups: dict[tuple[str, str], list[Cell]] = {}
    for cell in table.cells:
        if cell.measure in ("accuracy", *TIMES) and done(cell, records):
            groups.setdefault((cell.column, cell.test), []).append(cell)
    for group in (each for each in groups.values() if len(each) > 1):
        if allowed := [each for each in group if not each.saw_test_classes]:
            # Those with the fewest advantages, so that like meets like.
            least = min((each.pretrained, each.transductive) for each in allowed)
            yield [each for each in allowed if (each.pretrained, each.transductive) == least]


def _level(rivals: list[Cell], analyses: int, records: Records) -> tuple[list[Cell], set[int]]:
    """With the numbers of seeds that were paired. Nothing, if two of them cannot be tested.

    The best is picked after the fact. Bonferroni's correction allows for that: the truly best row
    loses its bold only if one of the others beats it, whichever that is.
    """
    timed = rivals[0].measure in TIMES
    sign = -1 if timed else 1
    best = max(rivals, key=lambda cell: sign * mean_of(cell, records))
    level, seeds = [best], set()
    for cell in (each for each in rivals if each is not best):
        pairs = paired(best, cell, records)
        machines = {each.hardware for pair in pairs for each in pair}
        if not pairs or (timed and (len(pairs) == 1 or len(machines) > 1)):
            return [], set()
        gap = Estimate.of(differences(pairs, cell.measure))
        if sign * gap.mean <= (gap.half_width(ALPHA / (len(rivals) - 1) / analyses) or 0):
            level.append(cell)
        seeds.add(len(pairs))
    return level, seeds


def _test(cells: list[Cell], seeds: set[int], analyses: int) -> str:
    units = listed(sorted({"test images" if x.classifies else "episodes" for x in cells}), "or")
    over, caveat = f"seeds and {units}", ""
    if cells[0].measure in TIMES:
        over = "seeds"
    elif seeds == {1}:
        over, caveat = units, " With one seed, that compares these models and not their methods."
    elif 1 in seeds:
        caveat = f" Rows that share one seed are compared over {units} alone."
    looks = " and for looking again as seeds were added" * (analyses > 1)
    return (
        f"Bold marks the best of a column and whatever a paired t test over {over} cannot tell "
        f"from it (two-sided at {ALPHA:.0%}, Bonferroni-corrected for its rivals{looks}).{caveat}"
    )


def bold(table: TableManifest, records: Records) -> Bold:
    cells, seeds, analyses = list[Cell](), set[int](), max(1, len(table.interim_analyses))
    for rivals in _contests(table, records):
        level, counts = _level(rivals, analyses, records)
        cells, seeds = cells + level, seeds | counts
    if not cells:
        return Bold(set(), "")
    left_out = {
        "transductive": len({each.transductive for each in table.cells}) > 1,
        "pretrained": len({each.pretrained for each in table.cells}) > 1,
        "published": any(each.published for each in table.cells),
        "quoted": bool(table.quotes),
    }
    sentences = [_test(cells, seeds, analyses) if seeds else "Bold marks the best of a column."]
    if kinds := [kind for kind, holds in left_out.items() if holds]:
        sentences.append(f"{listed(kinds).capitalize()} figures do not compete with the others.")
    return Bold({(each.row, each.column) for each in cells}, " ".join(sentences))
