"""A sweep's results: as DataFrames, printed, and written under `results/`."""

import glob
import itertools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import pandas as pd
from rich.console import Console

from orchestrator.manifest import Manifest, TableManifest
from orchestrator.rendering import claim_formats, table_formats
from orchestrator.rendering.latex import Style, to_latex
from orchestrator.rendering.page import to_html
from orchestrator.rendering.trend_plots import write_plot
from orchestrator.tables.aggregate import Table, compile_table, evaluations_frame
from orchestrator.tables.captions import Interval
from orchestrator.tables.trends import trends
from orchestrator.tables.verdicts import Records
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.table_tags import runs_address
from trainers.common.files import atomic, drop_drafts, require_writable
from trainers.errors import Refusal

FOLDER = Path("results")
# Holds committed results, which no sweep may overwrite.
RESERVED = "measured"
CLAIMS = ".claims.csv"
PAGE = "report.html"
EVALUATIONS = "evaluations.parquet"
FIGURE_COLUMNS = [
    *("accuracy", "ci95", "published", "published_ci95", "seconds", "seconds_ci95"),
    *("score", "score_ci95", "difference", "p_holm", "gap"),
    *("ci95_episodes", "ci95_classes", "more_seeds"),
]


@dataclass(frozen=True, repr=False)
class Results:
    """What a sweep has recorded. The frames have the columns of the files that `write` makes."""

    manifest: Manifest
    records: Records
    # Where `records` came from. Without it the page has no curves or pictures.
    store: MlflowStore | None = None
    # The reason for each trial that failed in this run, by the trial's name.
    failures: dict[str, str] = field(default_factory=dict)
    # After a run: which models validated best, each with the command that fetches it.
    best_models: list[str] = field(default_factory=list)
    # By table, a sentence on the rows whose code has changed since they ran.
    outdated: dict[str, str] = field(default_factory=dict)

    @cached_property
    def compiled(self) -> list[Table]:
        return list(map(self._compile, self.manifest.tables))

    def _compile(self, table: TableManifest) -> Table:
        if not (notice := self.outdated.get(table.name)):
            return compile_table(table, self.records)
        noted = compile_table(replace(table, note=f"{table.note} {notice}".strip()), self.records)
        return replace(noted, standing=[notice, *noted.standing])

    @property
    def evaluations(self) -> pd.DataFrame:
        """A row for each evaluation that is done."""
        return evaluations_frame(self.manifest, self.records)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """By name, each with a row for each cell. A figure that is absent is NaN."""
        return {each.name: _numeric(table_formats.to_frame(each)) for each in self.compiled}

    @property
    def claims(self) -> dict[str, pd.DataFrame]:
        """By table, for those that have claims, with a row for each comparison."""
        judged = (table for table in self.compiled if table.findings)
        return {each.name: _numeric(claim_formats.to_frame(each.findings)) for each in judged}

    @property
    def missing(self) -> set[str]:
        """The ids of the evaluations that the tables ask for and the store lacks."""
        asked = {each for table in self.manifest.tables for each in table.evaluation_ids()}
        return asked - self.records.keys()

    @property
    def page(self) -> Path:
        """Where `write` puts the HTML report, beside the other files."""
        return FOLDER / self.manifest.sweep / PAGE

    @property
    def runs_address(self) -> str | None:
        """Where MLflow's UI lists the trials."""
        return runs_address(self.store) if self.store else None

    def __repr__(self) -> str:
        names = ", ".join(table.name for table in self.manifest.tables)
        return f"<Results of {self.manifest.sweep}: {names}; {len(self.missing)} missing>"

    def print(self) -> None:
        for table in self.compiled:
            table_formats.print_table(table, Console())

    def write(self, decimals: int = 1, interval: Interval = "seeds") -> list[Path]:
        """Every table in every format, the plots, the page and the evaluations.

        They go under `results/<sweep>/`. `decimals` and `interval` are those of the LaTeX.
        """
        formats: dict[str, Callable[[Table], str]] = {
            ".md": table_formats.to_markdown,
            ".csv": table_formats.to_csv,
            ".tex": partial(to_latex, style=Style(decimals, interval)),
        }
        folder, texts = results_folder(self.manifest.sweep), dict[str, str]()
        for table in self.compiled:
            texts |= {f"{table.name}{suffix}": write(table) for suffix, write in formats.items()}
            if table.findings:
                texts[f"{table.name}{CLAIMS}"] = claim_formats.to_csv(table.findings)
        texts[PAGE] = to_html(self.manifest, self.compiled, self.records, self.store)
        # Each takes its place only once all are written, so a full disk leaves the old set whole.
        with ExitStack() as drafts:
            for name, text in texts.items():
                draft = drafts.enter_context(atomic(folder / name))
                draft.write_text(text, encoding="utf-8", newline="")
            draft = drafts.enter_context(atomic(folder / EVALUATIONS))
            draft.write_bytes(self.evaluations.to_parquet(engine="pyarrow", index=False))
        # An earlier command's tables would pass for this one's. MLflow still has them.
        names = [*self.manifest.left_out, *(table.name for table in self.compiled)]
        for name, suffix in itertools.product(names, [*formats, CLAIMS]):
            if f"{name}{suffix}" not in texts:
                (folder / f"{name}{suffix}").unlink(missing_ok=True)
        drop_drafts(folder)
        return [*(folder / name for name in (*texts, EVALUATIONS)), *self._plot(folder, names)]

    def _plot(self, folder: Path, names: list[str]) -> list[Path]:
        plots = [
            write_plot(compiled, trend, folder)
            for table, compiled in zip(self.manifest.tables, self.compiled, strict=True)
            for trend in trends(table, compiled, self.records)
        ]
        for name in names:
            for stale in set(folder.glob(f"{glob.escape(name)}.by-*.pdf")) - set(plots):
                stale.unlink(missing_ok=True)
        return plots


def _numeric(frame: pd.DataFrame) -> pd.DataFrame:
    figures = frame.columns.intersection(FIGURE_COLUMNS)
    return frame.assign(**{name: pd.to_numeric(frame[name]).astype(float) for name in figures})


def results_folder(sweep: str) -> Path:
    if sweep.lower() == RESERVED:
        raise Refusal(f"{FOLDER / RESERVED} is kept for committed results. Rename the sweep file.")
    require_writable(FOLDER / sweep, "Run the command from another folder.")
    return FOLDER / sweep
