r"""A bare tabular that fits its line at full size, be that a column or a page.

A wide table is written in up to three layouts, widest first, and TeX keeps the first that fits.
Widths here are guesses, in characters. TeX measures, and shrinks the last layout if it must.
"""

import math
import re
import textwrap

from orchestrator.rendering.escaping import latex_text
from orchestrator.rendering.table_formats import NOTHING, Column, Entry, blocks_of
from orchestrator.tables.aggregate import Table

# What \footnotesize holds across two columns, in a one-column paper, and in a column.
PAGE, TEXT, COLUMN = 108, 78, 52
BETWEEN_COLUMNS = 2
# Labels wrap no narrower, and figures keep their intervals on one line.
LEAST_LABEL, LEAST_HEADING, LONGEST_WORD = 14, 12, 22
BIBTEX_KEY = re.compile(r"[\w:./+-]+", re.ASCII)
OPENING = r"""\begingroup\providecommand{\fstablesize}{\footnotesize}\fstablesize
\tabcolsep=0.4em \abovetopsep=1ex"""
CLOSING = r"\ifdim\wd0>\linewidth\resizebox{\linewidth}{!}{\usebox0}\else\usebox0\fi\endgroup%"

# A cell's lines, each as LaTeX with its width.
Lines = list[tuple[str, int]]


def _wrapped(text: str, width: int) -> Lines:
    is_too_long = any(len(word) > max(width, LONGEST_WORD) for word in text.split())
    lines = textwrap.wrap(text, width, break_long_words=is_too_long, break_on_hyphens=False)
    return [(latex_text(line), len(line)) for line in lines]


def _lines(entry: Entry, width: int, table: Table) -> Lines:
    if entry.is_label and (raw := table.latex_labels.get(entry.text)):
        # In braces, so that it cannot be read as an argument of the line before.
        lines = [(f"{{{raw}}}", len(entry.text))]
    else:
        lines = _wrapped(entry.text, width if entry.is_label else PAGE) or [("", 0)]
    cite = [(rf"\cite{{{entry.cite_key}}}", 4)] if BIBTEX_KEY.fullmatch(entry.cite_key) else []
    remarks = re.findall(r"\(.*?\)", entry.remarks)
    for latex, size in [*cite, *((latex_text(each), len(each)) for each in remarks)]:
        if lines[-1][1] + 1 + size <= width:
            lines[-1] = f"{lines[-1][0]} {latex}", lines[-1][1] + 1 + size
        else:
            lines.append((latex, size))
    return [(rf"\textbf{{{x}}}", size) for x, size in lines] if entry.bold else lines


def _stacked(lines: Lines, side: str, edge: str) -> str:
    if len(lines) == 1:
        return lines[0][0]
    inner = (r"\\\enspace " if side == "l" else r"\\").join(latex for latex, _ in lines)
    return rf"\begin{{tabular}}[{edge}]{{@{{}}{side}@{{}}}}{inner}\end{{tabular}}"


def _width(columns: list[list[Lines]]) -> int:
    widest = (max(size for lines in column for _, size in lines) for column in columns)
    return sum(each + BETWEEN_COLUMNS for each in widest)


def _parts(table: Table, decimals: int, room: int) -> list[list[list[Lines]]]:
    """Each a list of columns, the labels first. They wrap, and then fold, no more than needed."""
    labels, blocks = blocks_of(table, decimals)

    def laid(column: Column, width: int) -> list[Lines]:
        return [_lines(entry, width, table) for entry in column]

    loose = [[laid(column, PAGE) for column in block] for block in blocks]
    if _width(whole := [laid(labels, PAGE), *(x for block in loose for x in block)]) <= room:
        return [whole]
    tight = [[laid(column, LEAST_HEADING) for column in block] for block in blocks]
    least = _width([laid(labels, LEAST_LABEL)])
    for count in range(1, len(tight) + 1):
        size = math.ceil(len(tight) / count)
        chunks = (tight[start : start + size] for start in range(0, len(tight), size))
        parts = [[column for block in chunk for column in block] for chunk in chunks]
        if (taken := max(map(_width, parts))) + least <= room:
            break
    first = laid(labels, max(LEAST_LABEL, room - taken - BETWEEN_COLUMNS))
    return [[first, *part] for part in parts]


def _tabular(parts: list[list[list[Lines]]], quoted: int) -> tuple[str, int]:
    """With its height in lines. The first `quoted` rows are set apart."""
    across, body, tall = max(map(len, parts)), list[str](), 0
    for part in parts:
        body.append(r"\midrule[\heavyrulewidth]" if body else r"\toprule")
        for number, (label, *cells) in enumerate(zip(*part, strict=True)):
            if number in (1, quoted + 1) and body[-1] != r"\midrule":
                body.append(r"\midrule")
            if number and len(parts) > 1 and all(each[0][0] == NOTHING for each in cells):
                continue
            edge = "t" if number else "b"
            texts = [_stacked(label, "l", edge), *(_stacked(x, "r", edge) for x in cells)]
            body.append(" & ".join(texts + [""] * (across - len(part))) + r" \\")
            tall += max(map(len, [label, *cells]))
    opening = rf"\begin{{tabular}}{{l{'r' * (across - 1)}}}"
    return "\n".join([opening, *body, r"\bottomrule", r"\end{tabular}"]), tall + len(parts)


def _layout(table: Table, decimals: int, room: int) -> tuple[str, int]:
    return _tabular(_parts(table, decimals, room), len({each.row for each in table.quotes}))


def height(table: Table, decimals: int, room: int) -> int:
    """In lines, where a line holds that many characters."""
    return _layout(table, decimals, room)[1]


def fitted(table: Table, decimals: int) -> str:
    """It needs the booktabs and graphicx packages."""
    found = dict(_layout(table, decimals, room) for room in (PAGE, TEXT, COLUMN))
    first, *others = (f"\\sbox0{{%\n{each}\n\\unskip}}%" for each in found)
    narrower = (f"\\ifdim\\wd0>\\linewidth{each}\n\\fi" for each in others)
    said = ["% The first of these layouts that fits the line is used."] * bool(others)
    return "\n".join([*said, OPENING, first, *narrower, CLOSING])
