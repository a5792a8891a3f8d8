"""A sweep's tables, printed and written under `results/`."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from orchestrator import render, render_claims
from orchestrator.aggregate import Records, Table, compile_table, evaluations_frame
from orchestrator.manifest import Manifest
from orchestrator.page.html import to_html
from orchestrator.store import Store
from trainers.errors import Refusal
from trainers.files import atomic, require_writable, write_text

FOLDER = Path("results")
# Holds committed results, which no sweep may overwrite.
RESERVED = "measured"
FORMATS = {".md": render.to_markdown, ".csv": render.to_csv, ".tex": render.to_latex}
CLAIMS = ".claims.csv"
PAGE = "report.html"


@dataclass(frozen=True)
class Results:
    tables: list[Table]
    files: list[Path]

    def print(self) -> None:
        """Call it last: a reader such as `head` ends the command by closing the pipe."""
        for table in self.tables:
            render.print_table(table, Console())


def results_folder(sweep: str) -> Path:
    if sweep.lower() == RESERVED:
        raise Refusal(f"{FOLDER / RESERVED} is kept for committed results. Rename the sweep file.")
    require_writable(FOLDER / sweep, "Run the command from another folder.")
    return FOLDER / sweep


def write_results(manifest: Manifest, records: Records, store: Store | None = None) -> Results:
    """The page has curves and pictures if given the store that `records` came from."""
    folder = results_folder(manifest.sweep)
    results = Results([compile_table(table, records) for table in manifest.tables], [])
    # An earlier command's tables would pass for this one's. MLflow still has them.
    for name, suffix in itertools.product(manifest.left_out, [*FORMATS, CLAIMS]):
        (folder / f"{name}{suffix}").unlink(missing_ok=True)
    for table in results.tables:
        for suffix, write in FORMATS.items():
            results.files.append(folder / f"{table.name}{suffix}")
            write_text(results.files[-1], write(table))
        claims = folder / f"{table.name}{CLAIMS}"
        claims.unlink(missing_ok=True)
        if table.findings:
            results.files.append(claims)
            write_text(claims, render_claims.to_csv(table.findings))
    results.files.append(folder / PAGE)
    write_text(results.files[-1], to_html(manifest, results.tables, records, store))
    results.files.append(folder / "evaluations.parquet")
    with atomic(results.files[-1]) as draft:
        evaluations_frame(manifest, records).to_parquet(draft, engine="pyarrow", index=False)
    return results
