"""Filling in the page."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from orchestrator.manifest import Manifest, TableManifest
from orchestrator.rendering import claim_formats, table_formats
from orchestrator.rendering.latex import to_latex
from orchestrator.rendering.page_extras import Extras, gather
from orchestrator.rendering.page_plots import dot_plots
from orchestrator.tables.aggregate import Figure, Table
from orchestrator.tables.verdicts import Records
from orchestrator.tracking.mlflow_store import MlflowStore
from trainers.common.templates import template
from trainers.common.words import encodable
from trainers.options import show

MOST_CLASSES = 200


def _downloads(table: Table) -> list[tuple[str, str, str]]:
    """Each a label, a file name and a data URI, so that the page can travel alone."""
    texts = {
        "CSV": (".csv", table_formats.to_csv(table)),
        "LaTeX": (".tex", to_latex(table)),
    }
    if table.findings:
        texts["claims as CSV"] = ".claims.csv", claim_formats.to_csv(table.findings)
        texts["claims as LaTeX"] = ".claims.tex", claim_formats.to_latex(table)
    return [
        (label, table.name + suffix, f"data:text/plain;charset=utf-8;base64,{encoded.decode()}")
        for label, (suffix, text) in texts.items()
        for encoded in [base64.b64encode(text.encode(errors="replace"))]
    ]


def _row_options(table: TableManifest, shown: Table) -> dict[str, str]:
    """What sets each row apart, under the names that MLflow and --set use."""
    rows: dict[str, dict[str, set[str]]] = {}
    for cell in table.cells:
        for key, value in cell.options.items():
            rows.setdefault(cell.row, {}).setdefault(key, set()).add(show(value))
    fixed = {row: {k: min(v) for k, v in own.items() if len(v) == 1} for row, own in rows.items()}
    varied = {
        key
        for own in fixed.values()
        for key in own
        if len({x.get(key, own[key]) for x in fixed.values()}) > 1
    }
    words = {
        row: " ".join(f"{k}={own[k]}" for k in own if k in varied) for row, own in fixed.items()
    }
    return {shown.label(row): text for row, text in words.items() if text != row}


def _class_grids(table: Table) -> Iterator[tuple[str, int, list[list[str]]]]:
    """For each test: its column, how many classes it has, and a line for each, hardest first."""
    tests: dict[tuple[str, str], list[Figure]] = {}
    for figure in (each for each in table.figures if each.by_class):
        tests.setdefault((figure.column, figure.test), []).append(figure)
    for (column, _), figures in tests.items():
        shares = {name: [x.by_class[name][0] for x in figures] for name in figures[0].by_class}
        lines = [
            [encodable(name), f"{figures[0].by_class[name][1]:,}"]
            + [f"{each:.1f}" for each in shares[name]]
            for name in sorted(shares, key=lambda name: sum(shares[name]))[:MOST_CLASSES]
        ]
        yield column, len(shares), [["class", "queries", *(x.row for x in figures)], *lines]


def to_html(
    manifest: Manifest,
    tables: list[Table],
    records: Records,
    store: MlflowStore | None,
    adding_seeds: Sequence[str] = (),
) -> str:
    return template(Path(__file__).with_name("report.html")).render(
        manifest=manifest,
        tables=tables,
        verdicts=lambda table: Counter(finding.verdict for finding in table.findings),
        downloads=_downloads,
        row_options={
            x.name: _row_options(x, y) for x, y in zip(manifest.tables, tables, strict=True)
        },
        extras=gather(manifest, records, store) if store else Extras(),
        claims=claim_formats,
        entries_of=table_formats.entries_of,
        class_grids=_class_grids,
        adding_seeds=adding_seeds,
        dot_plots=dot_plots,
    )
