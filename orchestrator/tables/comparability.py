"""How a table's figures stand to the published ones: reproduced, comparable, or neither."""

from orchestrator.manifest import TIMES, Cell, DataSummary, TableManifest
from trainers.common.registry import shipped_methods
from trainers.common.words import listed
from trainers.methods import config_class
from trainers.options import Option, options_of

PAPER_BUDGET = "paper"
# Overrides that leave a run as comparable with the paper as it was. A wrong recipe is a departure.
NEUTRAL_OVERRIDES = {"device", "precision", "kernels", "seed", "score_explanations", "recipe"}
AS_PUBLISHED = "The data is that of the published figures, and the budget is the full one."


def declared_options(cell: Cell) -> dict[str, Option]:
    method = str(cell.options["method"])
    return options_of(config_class(method)) if method in shipped_methods() else {}


def published_for(cell: Cell, table: TableManifest) -> str | None:
    """Manifests before format 5 also hold figures for other data, and for our variants."""
    data = table.data.get(cell.datasets[0])
    return None if cell.is_variant or (data and not data.is_the_benchmark) else cell.published


def _departing_by_default(cells: list[Cell]) -> set[str]:
    """Overriding one of these ends a departure, or trades it for another that the caption names."""
    declared = (each for cell in cells for each in declared_options(cell).values())
    return {each.name for each in declared if each.spec.departs_at(each.default)}


def _obstacles(table: TableManifest, cells: list[Cell], data: list[DataSummary]) -> list[str]:
    full = " or ".join(dict.fromkeys(f"{x.shortened_from:,}" for x in cells if x.shortened_from))
    overridden = table.overrides.keys() - NEUTRAL_OVERRIDES - _departing_by_default(cells)
    others = [each for each in data if each.asked_as]
    departed = {each.partition("=")[0] for cell in cells for each in cell.departures}
    found = {
        "the data is not the full benchmark": not all(each.is_the_benchmark for each in data),
        f"the data is {listed([x.title for x in others])}": others
        and not any(cell.published for cell in cells),
        "the split of the images is ours": any(x.classifies and x.published for x in cells),
        f"the {table.budget} budget trains for less": table.budget != PAPER_BUDGET,
        f"training is shortened from {full} episodes": full,
        "the recipe is not the published one": "recipe" in departed,
        "options are overridden": overridden,
        "the sweep file is not a shipped one": table.own_options is not None,
        "times depend on the hardware and the code": table.cells[0].measure in TIMES,
    }
    return [obstacle for obstacle, holds in found.items() if holds]


def _reproduced(cells: list[Cell]) -> str:
    beside = [cell for cell in cells if cell.published]
    departing = list(dict.fromkeys(cell.row for cell in beside if cell.departures))
    faithful = [row for row in dict.fromkeys(x.row for x in beside) if row not in departing]
    sentences = [
        AS_PUBLISHED,
        f"Reproductions: {'; '.join(faithful)}." if faithful else "",
        f"Comparable, given the departures: {'; '.join(departing)}." if departing else "",
    ]
    return " ".join(filter(None, sentences)) if beside else ""


def comparability(table: TableManifest, cells: list[Cell], data: list[DataSummary]) -> str:
    own = table.own_options is not None or any(each.own for each in data)
    if own and not any(cell.published for cell in cells):
        return ""
    if not (obstacles := _obstacles(table, cells, data)):
        return _reproduced(cells)
    has_paper = table.citation or any(cell.citation for cell in cells)
    theirs = "the paper's figures" if has_paper else "other papers' figures"
    verdict = "The published runs differ" if own else f"Not comparable with {theirs}"
    return f"{verdict}: {'; '.join(obstacles)}."
