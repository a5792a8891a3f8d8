"""A sweep's results: as DataFrames, printed, and written under `results/`."""

import glob
import itertools
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from rich.console import Console

from orchestrator.manifest import Manifest, TableManifest
from orchestrator.rendering import claim_formats, table_formats
from orchestrator.rendering.latex import Style, to_caption, to_latex, to_tabular
from orchestrator.rendering.latex_macros import to_macros
from orchestrator.rendering.page import to_html
from orchestrator.rendering.trend_plots import plot_caption, plot_name, write_plot
from orchestrator.tables.aggregate import Table, compile_table, evaluations_frame
from orchestrator.tables.captions import Interval
from orchestrator.tables.differences import every_difference
from orchestrator.tables.more_seeds import adding_seeds
from orchestrator.tables.trends import Trend, trends
from orchestrator.tables.verdicts import Records
from orchestrator.tracking.mlflow_store import MlflowStore
from orchestrator.tracking.table_tags import runs_address
from trainers.common.files import atomic, drop_drafts, require_writable
from trainers.common.words import say
from trainers.errors import Refusal

FOLDER = Path("results")
# Holds committed results, which no sweep may overwrite.
RESERVED = "measured"
CAPTION = ".caption.tex"
# Of every file that a table may have.
ENDINGS = (
    *(".md", ".csv", ".tex", ".tabular.tex", CAPTION, ".numbers.tex", ".classes.csv"),
    *(".claims.csv", ".claims.tex", ".by-*.pdf", f".by-*{CAPTION}"),
)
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
    def classes(self) -> dict[str, pd.DataFrame]:
        """By table, with a row for each test class of each cell that recorded them."""
        return {each.name: table_formats.classes_frame(each) for each in self.compiled}

    @cached_property
    def adding_seeds(self) -> list[str]:
        """The commands that add seeds to these tables, and train nothing that is done."""
        return adding_seeds(self.manifest, self.compiled, self.store) if self.store else []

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
        for command in self.adding_seeds:
            say(f"\nTo add seeds: {command}")

    def write(self, decimals: int = 1, interval: Interval = "seeds") -> list[Path]:
        """Every table in every format, the plots, the page and the evaluations.

        They go under `results/<sweep>/`. `decimals` and `interval` are those of the LaTeX.
        """
        style, folder = Style(decimals, interval), results_folder(self.manifest.sweep)
        texts, plots = dict[str, str](), list[tuple[Table, Trend]]()
        for table, compiled in zip(self.manifest.tables, self.compiled, strict=True):
            own = self._texts(table, compiled, style)
            texts |= {table.name + suffix: text for suffix, text in own.items() if text}
            plots += [(compiled, each) for each in trends(table, compiled, self.records)]
        texts |= {plot_name(*each) + CAPTION: plot_caption(*each) for each in plots}
        texts[PAGE] = to_html(
            self.manifest, self.compiled, self.records, self.store, self.adding_seeds
        )
        # Each takes its place only once all are written, so a full disk leaves the old set whole.
        with ExitStack() as drafts:
            for name, text in texts.items():
                draft = drafts.enter_context(atomic(folder / name))
                draft.write_text(text, encoding="utf-8", newline="")
            draft = drafts.enter_context(atomic(folder / EVALUATIONS))
            draft.write_bytes(self.evaluations.to_parquet(engine="pyarrow", index=False))
        files = [folder / name for name in (*texts, EVALUATIONS)]
        files += [write_plot(*each, folder) for each in plots]
        # An earlier command's tables would pass for this one's. MLflow still has them.
        names = [*self.manifest.left_out, *(table.name for table in self.compiled)]
        for name, ending in itertools.product(names, ENDINGS):
            for stale in set(folder.glob(glob.escape(name) + ending)) - set(files):
                stale.unlink(missing_ok=True)
        drop_drafts(folder)
        return files

    def _texts(self, table: TableManifest, compiled: Table, style: Style) -> dict[str, str]:
        """By the ending of the file's name. One that is empty is not written."""
        claims, gaps = compiled.findings, every_difference(table, self.records)
        has_classes = any(each.by_class for each in compiled.figures)
        return {
            ".md": table_formats.to_markdown(compiled),
            ".csv": table_formats.to_csv(compiled),
            ".tex": to_latex(compiled, style),
            ".tabular.tex": to_tabular(compiled, style),
            CAPTION: to_caption(compiled, style),
            ".numbers.tex": to_macros(compiled, gaps, style),
            ".classes.csv": table_formats.classes_csv(compiled) if has_classes else "",
            ".claims.csv": claim_formats.to_csv(claims) if claims else "",
            ".claims.tex": claim_formats.to_latex(compiled) if claims else "",
        }


def _numeric(frame: pd.DataFrame) -> pd.DataFrame:
    figures = frame.columns.intersection(FIGURE_COLUMNS)
    return frame.assign(**{name: pd.to_numeric(frame[name]).astype(float) for name in figures})


def results_folder(sweep: str) -> Path:
    if sweep.lower() == RESERVED:
        raise Refusal(f"{FOLDER / RESERVED} is kept for committed results. Rename the sweep file.")
    require_writable(FOLDER / sweep, "Run the command from another folder.")
    return FOLDER / sweep
