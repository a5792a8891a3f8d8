"""Manifests and evaluation records to tables of figures. It needs neither data, torch nor Ray."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import pandas as pd

from orchestrator.manifest import TIMES, Cell, Manifest, Quote, TableManifest
from orchestrator.tables.bold import bold
from orchestrator.tables.captions import Interval, caption, standing
from orchestrator.tables.comparability import published_for
from orchestrator.tables.intervals import Estimate, mean_and_interval, over_classes, over_episodes
from orchestrator.tables.leads import Lead, leads
from orchestrator.tables.verdicts import Finding, Records, done, judge, observed
from trainers.data.datasets import is_synthetic
from trainers.options import show
from trainers.storage.records import EvaluationRecord

TRANSDUCTIVE = " (transductive)"
VARIANT = " (our variant)"
PRETRAINED = " (pretrained)"
QUOTED = " (quoted)"
MARKS = PRETRAINED, VARIANT, TRANSDUCTIVE
LEADING_COLUMNS = ["trial_id", "accuracy", "ci95", "train_seconds", "test_seconds"]


@dataclass(frozen=True)
class Figure:
    row: str
    column: str
    dataset: str
    # None until a seed has run, and in a table of times.
    accuracy: float | None
    ci95: float | None
    seeds: int
    planned_seeds: int
    published: str | None
    seconds: float | None = None
    # None with one seed.
    seconds_ci95: float | None = None
    # Of the explanations.
    score: float | None = None
    score_ci95: float | None = None
    measure: str = "accuracy"
    # Only beside figures from scratch, or where it was tested on ImageNet's classes.
    pretrained: bool = False
    # Of an accuracy: over episodes alone, and over classes as well as seeds and episodes.
    ci95_episodes: float | None = None
    ci95_classes: float | None = None
    transductive: bool = False
    # As the cell's.
    test: str = ""
    test_dataset: str = ""
    variant: bool = False
    bold: bool = False
    # Each test class's accuracy, and the queries that a seed was asked of it.
    by_class: dict[str, tuple[float, int]] = field(default_factory=dict)

    @property
    def marks(self) -> str:
        flags = self.pretrained, self.variant, self.transductive
        return "".join(itertools.compress(MARKS, flags))

    @property
    def gap(self) -> float | None:
        """Our accuracy less the published one, in points."""
        if self.accuracy is None or not self.published:
            return None
        return self.accuracy - float(self.published.partition(" ± ")[0])

    @property
    def estimate(self) -> tuple[float | None, float | None]:
        """Whichever it has, with its interval."""
        if self.measure in TIMES:
            return self.seconds, self.seconds_ci95
        return (
            (self.accuracy, self.ci95)
            if self.measure == "accuracy"
            else (self.score, self.score_ci95)
        )


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    budget: str
    figures: list[Figure]
    of_times: bool = False
    findings: list[Finding] = field(default_factory=list)
    leads: list[Lead] = field(default_factory=list)
    # What its figures may be used for, in a few plain sentences.
    standing: list[str] = field(default_factory=list)
    # As `caption`, for each choice of the interval that is shown.
    caption_with: Callable[[Interval], str] = lambda interval: ""
    latex_labels: dict[str, str] = field(default_factory=dict)
    gaps: bool = False
    quotes: list[Quote] = field(default_factory=list)
    # For the formats that have bold type.
    bold_note: str = ""

    @property
    def short_title(self) -> str:
        """Without the table's name, which means nothing in a paper."""
        return self.title.removeprefix(f"{self.name}: ")

    def marks(self, row: str) -> str:
        """What holds for a whole row is said once, in its label."""
        figures = [each for each in self.figures if each.row == row]
        if not figures:
            return QUOTED
        return "".join(mark for mark in MARKS if all(mark in each.marks for each in figures))

    def label(self, row: str) -> str:
        return row + self.marks(row)


def _by_class(seeds: list[EvaluationRecord]) -> dict[str, tuple[float, int]]:
    """Empty unless every seed recorded them, so that they always add up to the figure."""
    if not all(each.by_class for each in seeds):
        return {}
    return {
        name: (100 * sum(each.by_class[name][0] for each in seeds) / len(seeds) / asked, asked)
        for name, (_, asked) in seeds[0].by_class.items()
    }


def _figure(cell: Cell, table: TableManifest, records: Records, planned: int) -> Figure:
    scores = [observed(record, cell.measure) for record in done(cell, records)]
    dataset = str(cell.options["dataset"])
    figure = Figure(
        cell.row,
        cell.column,
        dataset,
        None,
        None,
        len(scores),
        sum(map(bool, cell.evaluations)) if table.interim_analyses else planned,
        cell.published,
        measure=cell.measure,
        transductive=cell.transductive,
        test=cell.test,
        test_dataset=cell.datasets[-1],
        variant=cell.is_variant,
    )
    if not scores:
        return figure
    if cell.measure in TIMES:
        time = Estimate.of(scores)
        return replace(figure, seconds=time.mean, seconds_ci95=time.half_width())
    mean, ci95 = mean_and_interval(scores)
    if cell.measure == "accuracy":
        return replace(
            figure,
            accuracy=mean,
            ci95=ci95,
            ci95_episodes=over_episodes(scores),
            ci95_classes=over_classes(scores, table.classes_of(cell)),
            by_class=_by_class(done(cell, records)),
        )
    return replace(figure, score=mean, score_ci95=ci95)


def compile_table(table: TableManifest, records: Records) -> Table:
    """A cell that has not run reads as missing."""
    beside = [replace(cell, published=published_for(cell, table)) for cell in table.cells]
    table = replace(table, cells=beside).named_for_its_data()
    cells = [cell for cell in table.cells if any(cell.evaluations)]
    seeds = max(sum(map(bool, cell.evaluations)) for cell in cells)
    synthetic = any(is_synthetic(name) for cell in cells for name in cell.datasets)
    mixed, best = len({cell.pretrained for cell in cells}) > 1, bold(table, records)
    figures = [
        replace(
            _figure(cell, table, records, seeds),
            pretrained=cell.saw_test_classes or (mixed and cell.pretrained),
            bold=(cell.row, cell.column) in best.places,
        )
        for cell in table.cells
    ]
    wide = [each.ci95_classes for each in figures if each.ci95_classes is not None]
    marks = {each.row: each.marks for each in figures if each.marks}
    # As many as have run, which may be fewer than were planned.
    counts = [each.seeds for each in figures if each.seeds] or [seeds]
    used = [record for cell in cells for record in done(cell, records)]
    caption_with = partial(caption, table, cells, counts, used, wide)
    return Table(
        name=table.name,
        title=f"{table.name}: {table.title}" + (" (synthetic data)" if synthetic else ""),
        caption=caption_with("seeds"),
        budget=table.budget,
        figures=figures,
        of_times=cells[0].measure in TIMES,
        findings=[replace(each, marks=marks) for each in judge(table, records)],
        leads=list(leads(table, records)),
        standing=standing(table, cells, max(counts)),
        caption_with=caption_with,
        latex_labels=table.latex_labels,
        gaps=table.gaps,
        quotes=table.quotes,
        bold_note=best.note,
    )


def evaluations_frame(manifest: Manifest, records: Records) -> pd.DataFrame:
    """A row for each evaluation that has run."""
    budgets = {each: table.budget for table in manifest.tables for each in table.evaluation_ids()}
    rows = [records[each].row() | {"budget": budgets[each]} for each in budgets if each in records]
    frame = pd.DataFrame(rows) if rows else pd.DataFrame(columns=LEADING_COLUMNS)
    for name, column in list(frame.items()):
        # Parquet takes one kind a column, and an option may be a number or a word.
        if len({isinstance(each, str) for each in column.dropna()}) > 1:
            frame[name] = column.map(show, na_action="ignore")
    return frame[LEADING_COLUMNS + [name for name in frame if name not in LEADING_COLUMNS]]
