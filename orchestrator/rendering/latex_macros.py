"""A table's figures and their differences as macros, so that running text copies no number."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from orchestrator.rendering.claim_formats import p_text
from orchestrator.rendering.latex import Style, styled
from orchestrator.rendering.table_formats import MISSING, numbers
from orchestrator.tables.aggregate import Table
from orchestrator.tables.differences import QUOTED_FIGURE, Difference

# Every table's file has these, so that a paper may read any of them, in any order.
DEFINITIONS = r"""% \fsresult[part]{table}{row}{column} and \fsdiff[part]{table}{row}{rival}{column}
% print the numbers below. The part is mean unless another is named.
\providecommand{\fsset}[2]{\expandafter\def\csname fs:\detokenize{#1}\endcsname{#2}}%
\providecommand{\fsget}[1]{\ifcsname fs:\detokenize{#1}\endcsname
  \csname fs:\detokenize{#1}\expandafter\endcsname
  \else\PackageError{fewshot}{No .numbers.tex has \detokenize{#1}}{}\fi}%
\providecommand{\fsresult}[4][mean]{\fsget{[#1]{#2}{#3}{#4}}}%
\providecommand{\fsdiff}[5][mean]{\fsget{[#1]{#2}{#3}{#4}{#5}}}%
"""
# A row, any rival, and a column.
Place = tuple[str, ...]


def _keys(labels: Iterable[str]) -> dict[str, str]:
    """Each as it is typed, less what an argument cannot hold. Two labels never share a key."""
    plain = {x: " ".join(re.sub(r"[\\{}%#^\x00-\x1f\x7f]", "", x).split()) for x in labels}
    keys = {label: key for label, key in plain.items() if label == key}
    for label in (each for each in plain if each not in keys):
        keys[label] = plain[label]
        while Counter(keys.values())[keys[label]] > 1:
            keys[label] += "'"
    return keys


def _parts(mean: str, ci95: str | None, unit: str = "") -> dict[str, str]:
    mean, unit = mean.replace("-", r"\ensuremath{-}"), unit and rf"\,{unit}"
    if not ci95:
        return {"mean": mean + unit}
    return {
        "mean": mean + unit,
        "ci": ci95 + unit,
        "pm": rf"{mean}\ensuremath{{{{}}\pm{{}}}}{ci95}{unit}",
    }


def _numbers(
    table: Table, gaps: Iterable[Difference], decimals: int
) -> Iterator[tuple[Place, dict[str, str]]]:
    for figure in table.figures:
        mean, ci95 = figure.estimate
        parts = dict.fromkeys(("mean", "ci", "pm"), MISSING)
        if mean is not None:
            parts = _parts(*numbers(mean, ci95, figure.measure, decimals))
        yield (figure.row, figure.column), parts | {"seeds": str(figure.seeds)}
    for quote in table.quotes:
        if found := QUOTED_FIGURE.fullmatch(quote.figure):
            yield (quote.row, quote.column), _parts(found[1], found[2])
    for gap in gaps:
        mean_text, half, unit = numbers(gap.mean, gap.ci95, gap.measure, decimals)
        size = _parts(mean_text.removeprefix("-"), None, unit)["mean"]
        yield (gap.row, gap.rival, gap.column), _parts(mean_text, half, unit) | {"abs": size}
    claims = [(x.comparison.row, x.comparison.against, x.comparison.column) for x in table.findings]
    for place, finding in zip(claims, table.findings, strict=True):
        # Two claims on one pair have two verdicts, and either could be mistaken for the other.
        if claims.count(place) == 1:
            yield place, {"verdict": finding.verdict}
            if finding.p_value is not None:
                p = p_text(finding.p_value)
                yield place, {"p": rf"\ensuremath{{p{'' if '<' in p else '='}{p}}}"}


def to_macros(table: Table, gaps: Iterable[Difference], style: Style) -> str:
    found = list(_numbers(styled(table, style), gaps, style.decimals))
    keys = _keys([table.name, *(label for place, _ in found for label in place)])
    lines = (
        rf"\fsset{{[{part}]{''.join(f'{{{keys[x]}}}' for x in (table.name, *place))}}}{{{text}}}%"
        for place, parts in found
        for part, text in parts.items()
    )
    return DEFINITIONS + "".join(f"{line}\n" for line in lines)
