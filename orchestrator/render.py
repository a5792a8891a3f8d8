"""A table for the terminal, and as Markdown, CSV and LaTeX. Labels stay text in each."""

import re

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from orchestrator.aggregate import Figure, Table

MISSING = "missing"
NOTHING = "-"
LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    # In braces, so that a row's first character is not read as an argument of the \\ before it.
    | {char: f"{{{char}}}" for char in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
# Tables with more columns are scaled to the line's width.
LATEX_COLUMNS_THAT_FIT = 4


def _ours(figure: Figure) -> str:
    if figure.accuracy is None:
        return MISSING
    partial = figure.seeds < figure.planned_seeds
    seeds = f" ({figure.seeds} of {figure.planned_seeds} seeds)" if partial else ""
    return f"{figure.accuracy:.1f} ± {figure.ci95:.1f}{seeds}"


def _blocks(table: Table) -> tuple[list[str], list[list[list[str]]]]:
    """Row labels, and for each column ours and then any published: a heading and its cells."""
    rows = list(dict.fromkeys(figure.row for figure in table.figures))
    blocks = []
    for column in dict.fromkeys(figure.column for figure in table.figures):
        figures = {figure.row: figure for figure in table.figures if figure.column == column}
        block = [[column, *(_ours(figures[row]) if row in figures else NOTHING for row in rows)]]
        published = {row: figure.published for row, figure in figures.items()}
        if any(published.values()):
            block.append(["published", *(published.get(row) or NOTHING for row in rows)])
        blocks.append(block)
    return rows, blocks


def _lines(rows: list[str], blocks: list[list[list[str]]]) -> list[list[str]]:
    columns = [["", *rows], *(column for block in blocks for column in block)]
    return [list(line) for line in zip(*columns, strict=True)]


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


def _markdown_text(text: str) -> str:
    # An underscore inside a word is never emphasis.
    escaped = re.sub(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def to_markdown(table: Table, padding: str = "") -> str:
    header, *body = (
        [padding + _markdown_text(cell) for cell in line] for line in _lines(*_blocks(table))
    )
    rule = ["---", *["---:"] * (len(header) - 1)]
    grid = "\n".join(f"| {' | '.join(line)} |" for line in (header, rule, *body))
    return f"### {_markdown_text(table.title)}\n\n{grid}\n\n{_markdown_text(table.caption)}\n"


def _spreadsheet_text(text: str) -> str:
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


def to_csv(table: Table) -> str:
    """A line for each cell, at full precision."""
    lines = []
    for figure in table.figures:
        published, _, published_ci95 = (figure.published or "").partition(" ± ")
        lines.append(
            {
                "row": _spreadsheet_text(figure.row),
                "column": _spreadsheet_text(figure.column),
                "accuracy": figure.accuracy,
                "ci95": figure.ci95,
                "seeds": figure.seeds,
                "published": published,
                "published_ci95": published_ci95,
                "dataset": _spreadsheet_text(figure.dataset),
                "budget": table.budget,
                "caption": table.caption,
            }
        )
    return pd.DataFrame(lines).to_csv(index=False, lineterminator="\n")


def to_latex(table: Table) -> str:
    """A float for `\\input`. It needs the booktabs and graphicx packages."""
    lines = _lines(*_blocks(table))
    header, *body = (
        " & ".join(c.translate(LATEX_ESCAPES) for c in line) + r" \\" for line in lines
    )
    tabular = [
        rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    if len(lines[0]) > LATEX_COLUMNS_THAT_FIT:
        tabular = [r"\resizebox{\linewidth}{!}{%", *tabular[:-1], tabular[-1] + "}"]
    caption = f"{table.title}. {table.caption}".translate(LATEX_ESCAPES)
    opening = [r"% Needs \usepackage{booktabs,graphicx}", r"\begin{table}[htbp]", r"\centering"]
    return "\n".join([*opening, rf"\caption{{{caption}}}", *tabular, r"\end{table}", ""])
