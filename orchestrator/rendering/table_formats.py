"""A table for the terminal, and as Markdown and CSV. Labels stay text in each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from orchestrator.manifest import TIMES
from orchestrator.rendering import claim_formats
from orchestrator.rendering.escaping import markdown_grid, markdown_text
from orchestrator.tables.aggregate import MARKS, Figure, Table
from trainers.common.words import encodable, spreadsheet_text
from trainers.explain.kinds import SCORES

MISSING = "missing"
NOTHING = "-"


@dataclass(frozen=True)
class Entry:
    text: str
    # Each in brackets, after a space.
    remarks: str = ""
    bold: bool = False
    # Of a row or a column, which a sweep file may give as LaTeX too.
    is_label: bool = False
    cite_key: str = ""

    def __str__(self) -> str:
        return self.text + self.remarks


# Its heading, then an entry for each row.
Column = list[Entry]


def numbers(
    mean: float, ci95: float | None, measure: str, decimals: int
) -> tuple[str, str | None, str]:
    """As they are printed, with their unit."""
    scale, unit = 1, ""
    if measure in TIMES:
        scale, unit = (3600, "h") if abs(mean) >= 3600 else (1, "s")
        decimals = 1 if 10 <= abs(mean) < 3600 else 2
    half = None if ci95 is None else f"{ci95 / scale:.{decimals}f}"
    return f"{mean / scale:z.{decimals}f}", half, unit


def _entry(figure: Figure, decimals: int = 1, said: str = "") -> Entry:
    """Without the marks that its row's label has `said`."""
    mean, ci95 = figure.estimate
    if mean is None:
        return Entry(MISSING)
    partial = figure.seeds < figure.planned_seeds
    remarks = f" ({figure.seeds} of {figure.planned_seeds} seeds)" if partial else ""
    remarks += "".join(mark for mark in MARKS if mark in figure.marks and mark not in said)
    *both, unit = numbers(mean, ci95, figure.measure, decimals)
    return Entry(f"{' ± '.join(filter(None, both))} {unit}".strip(), remarks, figure.bold)


def cell_text(figure: Figure) -> str:
    return str(_entry(figure))


def blocks_of(table: Table, decimals: int = 1) -> tuple[Column, list[list[Column]]]:
    """The labels, quoted rows first. Then for each column ours, and any published beside it."""
    keys = {each.row: each.cite_key for each in table.quotes}
    marks = {row: table.marks(row) for row in [*keys, *{x.row: 0 for x in table.figures}]}

    def column_of(heading: Entry, entries: dict[str, Entry]) -> Column:
        return [heading, *(entries.get(row, Entry(NOTHING)) for row in marks)]

    blocks = []
    for column in dict.fromkeys(figure.column for figure in table.figures):
        figures = {figure.row: figure for figure in table.figures if figure.column == column}
        entries = {x.row: Entry(x.figure) for x in table.quotes if x.column == column}
        entries |= {row: _entry(each, decimals, marks[row]) for row, each in figures.items()}
        block = [column_of(Entry(column, is_label=True), entries)]
        unit = " h" if table.of_times else ""
        if published := {
            row: Entry(f.published + unit) for row, f in figures.items() if f.published
        }:
            block.append(column_of(Entry("published"), published))
        gaps = {row: Entry(f"{f.gap:+.1f}") for row, f in figures.items() if f.gap is not None}
        if table.gaps and gaps:
            block.append(column_of(Entry("gap"), gaps))
        blocks.append(block)
    labels = {x: Entry(x, marks[x], is_label=True, cite_key=keys.get(x, "")) for x in marks}
    return column_of(Entry(""), labels), blocks


def entries_of(table: Table) -> list[tuple[Entry, ...]]:
    """The headings, then each row with its label first."""
    labels, blocks = blocks_of(table)
    return list(zip(labels, *(column for block in blocks for column in block), strict=True))


def grid_of(table: Table) -> list[list[str]]:
    return [list(map(str, line)) for line in entries_of(table)]


def _lines(labels: Column, blocks: list[list[Column]]) -> list[list[str]]:
    columns = [labels, *(column for block in blocks for column in block)]
    return [list(map(str, line)) for line in zip(*columns, strict=True)]


def print_table(table: Table, console: Console) -> None:
    """A table too wide for the terminal goes on below, so that no figure is cut."""
    rows, blocks = blocks_of(table)
    pages: list[list[list[Column]]] = [[]]
    for block in blocks:
        columns = zip(*_lines(rows, [*pages[-1], block]), strict=True)
        if pages[-1] and sum(max(map(len, column)) + 3 for column in columns) > console.width:
            pages.append([])
        pages[-1].append(block)
    console.print(Text(f"\n{table.title}", style="bold"), soft_wrap=True)
    for page in pages:
        header, *body = _lines(rows, page)
        grid = RichTable(box=box.SIMPLE_HEAD)
        grid.add_column(overflow="fold")
        for heading in header[1:]:
            grid.add_column(Text(heading), justify="right", overflow="fold")
        for line in body:
            grid.add_row(*map(Text, line))
        console.print(grid)
    console.print(Text(table.caption, style="dim"), soft_wrap=not console.is_terminal)
    claim_formats.print_claims(table.findings, console)


def to_markdown(table: Table, padding: str = "") -> str:
    lines = grid_of(table)
    grid = markdown_grid(lines, ["---", *["---:"] * (len(lines[0]) - 1)], padding)
    text = f"### {markdown_text(table.title)}\n\n{grid}\n\n{markdown_text(table.caption)}\n"
    return text + claim_formats.to_markdown(table.findings, padding)


def to_frame(table: Table, text: Callable[[str], str] = str) -> pd.DataFrame:
    """A line for each cell, at full precision. Users' labels pass through `text`."""
    lines: list[Mapping[str, object]] = []
    scored = any(figure.measure in SCORES for figure in table.figures)
    mixed = any(figure.pretrained for figure in table.figures)
    transductive = any(figure.transductive for figure in table.figures)
    variants = any(figure.variant for figure in table.figures)
    crossing = any(figure.test_dataset not in ("", figure.dataset) for figure in table.figures)
    for figure in table.figures:
        published, _, published_ci95 = (figure.published or "").partition(" ± ")
        times = {"seconds": figure.seconds, "seconds_ci95": figure.seconds_ci95}
        units = {"unit": "seconds", "published_unit": "hours" if published else ""}
        wide = {"ci95_episodes": figure.ci95_episodes, "ci95_classes": figure.ci95_classes}
        lines.append(
            {
                "row": text(figure.row),
                "column": text(figure.column),
                "accuracy": figure.accuracy,
                "ci95": figure.ci95,
                "seeds": figure.seeds,
                # As text, which keeps the digits that the paper prints.
                "published": published,
                "published_ci95": published_ci95,
                "dataset": text(figure.dataset),
                "budget": table.budget,
                "caption": table.caption,
            }
            | (times | units if table.of_times else {})
            | ({"score": figure.score, "score_ci95": figure.score_ci95} if scored else {})
            | ({"pretrained": figure.pretrained} if mixed else {})
            | ({} if table.of_times else wide)
            | ({"transductive": figure.transductive} if transductive else {})
            | ({"test_dataset": text(figure.test_dataset)} if crossing else {})
            | ({"variant": figure.variant} if variants else {})
            | ({"gap": figure.gap} if table.gaps else {})
            | {"bold": figure.bold}
            | ({"quoted": ""} if table.quotes else {})
        )
    for quote in table.quotes:
        # Apart from `accuracy`, which holds only what was measured here.
        published, _, published_ci95 = quote.figure.partition(" ± ")
        lines.append(
            {"row": text(quote.row), "column": text(quote.column), "seeds": 0, "bold": False}
            | {"published": published, "published_ci95": published_ci95}
            | {"caption": table.caption, "quoted": text(quote.citation)}
        )
    return pd.DataFrame(lines)


def to_csv(table: Table) -> str:
    return to_frame(table, spreadsheet_text).to_csv(index=False, lineterminator="\n")


def classes_frame(table: Table, text: Callable[[str], str] = str) -> pd.DataFrame:
    """A line for each test class of each cell that recorded them."""
    lines = [
        (text(each.row), text(each.column), text(encodable(name)), accuracy, queries, each.seeds)
        for each in table.figures
        for name, (accuracy, queries) in each.by_class.items()
    ]
    return pd.DataFrame(lines, columns=["row", "column", "class", "accuracy", "queries", "seeds"])


def classes_csv(table: Table) -> str:
    return classes_frame(table, spreadsheet_text).to_csv(index=False, lineterminator="\n")
