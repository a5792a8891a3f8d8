"""A table for the terminal, and as Markdown and CSV. Labels stay text in each."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from orchestrator.rendering import claim_formats
from orchestrator.rendering.escaping import markdown_grid, markdown_text
from orchestrator.tables.aggregate import TRANSDUCTIVE, VARIANT, Figure, Table
from trainers.common.words import spreadsheet_text
from trainers.explain.kinds import SCORES

MISSING = "missing"
NOTHING = "-"
Escape = Callable[[str], str]


def _time(seconds: float, ci95: float | None) -> str:
    scale, unit, digits = (3600, "h", 2) if seconds >= 3600 else (1, "s", 1 if seconds >= 10 else 2)
    interval = "" if ci95 is None else f" ± {ci95 / scale:.{digits}f}"
    return f"{seconds / scale:.{digits}f}{interval} {unit}"


def cell_text(figure: Figure, decimals: int = 1) -> str:
    if not figure.seeds:
        return MISSING
    partial = figure.seeds < figure.planned_seeds
    remarks = f" ({figure.seeds} of {figure.planned_seeds} seeds)" if partial else ""
    remarks += " (pretrained)" if figure.pretrained else ""
    remarks += figure.marks
    if figure.seconds is not None:
        return _time(figure.seconds, figure.seconds_ci95) + remarks
    mean, ci95 = figure.estimate
    return f"{mean:.{decimals}f}" + ("" if ci95 is None else f" ± {ci95:.{decimals}f}") + remarks


def _without(marks: str, figure: Figure) -> Figure:
    """Less what its row's label says."""
    return replace(
        figure,
        variant=figure.variant and VARIANT not in marks,
        transductive=figure.transductive and TRANSDUCTIVE not in marks,
    )


def _blocks(
    table: Table, cell: Callable[[Figure], str] = cell_text, label: Escape = str, text: Escape = str
) -> tuple[list[str], list[list[list[str]]]]:
    """Row labels, and for each column ours and then any published: a heading and its cells."""
    rows = list(dict.fromkeys(figure.row for figure in table.figures))
    marks = {row: table.marks(row) for row in rows}
    shown = [_without(marks[each.row], each) for each in table.figures]
    blocks = []
    for column in dict.fromkeys(figure.column for figure in table.figures):
        figures = {figure.row: figure for figure in shown if figure.column == column}
        block = [[label(column), *(cell(figures[x]) if x in figures else NOTHING for x in rows)]]
        unit = " h" if table.of_times else ""
        if published := {row: f.published + unit for row, f in figures.items() if f.published}:
            block.append(["published", *(text(published.get(row, NOTHING)) for row in rows)])
        gaps = {row: f"{f.gap:+.1f}" for row, f in figures.items() if f.gap is not None}
        if table.gaps and gaps:
            block.append(["gap", *(text(gaps.get(row, NOTHING)) for row in rows)])
        blocks.append(block)
    return [label(row) + marks[row] for row in rows], blocks


def _lines(rows: list[str], blocks: list[list[list[str]]]) -> list[list[str]]:
    columns = [["", *rows], *(column for block in blocks for column in block)]
    return [list(line) for line in zip(*columns, strict=True)]


def grid_of(
    table: Table, cell: Callable[[Figure], str] = cell_text, label: Escape = str, text: Escape = str
) -> list[list[str]]:
    """The headings, then each row with its label first."""
    return _lines(*_blocks(table, cell, label, text))


def print_table(table: Table, console: Console) -> None:
    """A table too wide for the terminal goes on below, so that no figure is cut."""
    rows, blocks = _blocks(table)
    pages: list[list[list[list[str]]]] = [[]]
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
    lines, scored = [], any(figure.measure in SCORES for figure in table.figures)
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
        )
    return pd.DataFrame(lines)


def to_csv(table: Table) -> str:
    return to_frame(table, spreadsheet_text).to_csv(index=False, lineterminator="\n")
