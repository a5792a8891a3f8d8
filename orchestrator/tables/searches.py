"""What was searched for each row, and how much, in words."""

from orchestrator.manifest import Cell, Tuning
from trainers.common.words import counted, listed, span

UNEQUAL = "The rows were not searched equally, which favours those with more trials."


def extent(tuning: Tuning) -> str:
    if tuning.taken_from:
        return f"the {listed(list(tuning.ranges))} that won for {tuning.taken_from}"
    ranges = listed([f"{option} {words}" for option, words in tuning.ranges.items()])
    if not tuning.winner:
        return f"{tuning.tried:,} of {counted(tuning.asked, 'trial')} so far over {ranges}"
    whole = " (every combination)" * tuning.exhausted
    return f"{counted(tuning.tried, 'trial')}{whole} over {ranges}"


def _rows(some: list[Cell], cells: list[Cell]) -> str:
    """With their columns, where that is not the whole row."""
    names = []
    for row in dict.fromkeys(cell.row for cell in some):
        own, every = ([x.column for x in each if x.row == row] for each in (some, cells))
        names.append(row if own == every else f"{row} (in {listed(own)})")
    return listed(names)


def _is_unequal(cells: list[Cell]) -> bool:
    """A search that has tried everything could not have been given more."""
    efforts: dict[str, list[tuple[int, bool]]] = {}
    for cell in cells:
        effort = (cell.tuning.tried, cell.tuning.exhausted) if cell.tuning else (0, False)
        efforts.setdefault(cell.column, []).append(effort)
    return any(n < max(each)[0] and not whole for each in efforts.values() for n, whole in each)


def searches(cells: list[Cell]) -> str:
    groups: dict[str, list[Cell]] = {}
    for cell in cells:
        if cell.tuning:
            groups.setdefault(extent(cell.tuning), []).append(cell)
    if not groups:
        return ""
    searched = [cell for group in groups.values() for cell in group]
    units = listed(sorted({"images" if cell.classifies else "classes" for cell in searched}), "or")
    parts = [f"{_rows(group, cells)}, {words}" for words, group in groups.items()]
    sentences = [f"Searched on validation {units}: {'; '.join(parts)}."]
    over = [cell.tuning for cell in searched if cell.tuning and cell.tuning.winner]
    if any(each.finished < each.tried for each in over):
        cut = span([each.tried - each.finished for each in over])
        sentences.append(f"Of a search's trials, {cut} stopped early or diverged.")
    if len(over) == len(searched) and all(each.winner == over[0].winner for each in over):
        chosen = ", ".join(f"{option}={value}" for option, value in over[0].winner.items())
        sentences.append(f"The winner is {chosen}.")
    if others := [cell for cell in cells if not cell.tuning]:
        sentences.append(f"Not searched: {_rows(others, cells)}.")
    return " ".join(sentences + [UNEQUAL] * _is_unequal(cells))
