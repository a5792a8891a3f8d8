"""The manifest: which evaluations fill which cell, with all else that a table needs to say."""

import json
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainers.common.formats import check_format
from trainers.common.registry import shipped_methods
from trainers.config.encoder import TIMM
from trainers.config.episodes import tested
from trainers.explain.kinds import FAITHFULNESS, LOCALISATION
from trainers.methods import config_class
from trainers.options import Value

# 2 to 6 added the fields that have defaults.
MANIFEST_FORMAT = 6
# Cells that agree on these meet the same test episodes.
PAIRING = ("task", "dataset", "ways", "shots", "test_episodes", "test_queries", "test_classes")
# What a table of each kind shows in each of its file's columns.
MEASURES = {
    "accuracy": ("accuracy",),
    "time": ("training", "testing", "agent"),
    "explanations": ("accuracy", "coverage", *LOCALISATION, *FAITHFULNESS),
}
TIMES = MEASURES["time"]
# On a sweep's run: the flags that its manifest does not hold, as they were last typed.
ARGUMENTS_TAG = "arguments"
# In the caveat of data whose own folders say which images train and which test.
SPLIT_FOLDERS = "it has split folders"


@dataclass(frozen=True)
class DataSummary:
    title: str
    fingerprint: str
    # Base, validation, novel.
    classes: list[int]
    images: int
    # Classes and images in the published benchmark; None for synthetic data and a user's own.
    full_size: list[int] | None
    caveat: str = ""
    own: bool = False
    # The title under which it was asked for, if it turned out to be another form of that set.
    asked_as: str = ""

    @property
    def has_full_size(self) -> bool:
        return [sum(self.classes), self.images] == self.full_size

    @property
    def is_the_benchmark(self) -> bool:
        return self.has_full_size and not self.caveat


@dataclass(frozen=True)
class Tuning:
    """The search, on validation classes, that chose some of a cell's options."""

    # Its name in Optuna. Cells that share a search have the same.
    study: str
    # Each option's range in words, such as "0.0001 to 0.1 (log)" or "equal or inverse".
    ranges: dict[str, str]
    asked: int
    # Distinct combinations, and how many of them neither stopped early nor diverged.
    tried: int = 0
    finished: int = 0
    # Whether the ranges hold no other combination.
    exhausted: bool = False
    # Empty until the search is over.
    winner: dict[str, str] = field(default_factory=dict)
    val_accuracy: float | None = None
    # By id, how long each trial trained, with first stages and those that stopped early.
    # A validation under other scoring options is under both its trial's id and its evaluation's.
    trial_seconds: dict[str, float] = field(default_factory=dict)
    # The row that was searched, if this cell only takes its winner.
    taken_from: str = ""


@dataclass(frozen=True)
class Quote:
    """Another paper's figure, for which nothing runs."""

    row: str
    column: str
    # As the paper prints it, such as "78.6" or "78.6 ± 0.7".
    figure: str
    citation: str
    # For LaTeX's \cite.
    cite_key: str = ""


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    # Those of the first seed; the others count up from it.
    options: dict[str, Value]
    published: str | None
    departures: list[str]
    # An id for each seed, or None for a seed that was not selected.
    evaluations: list[str | None]
    measure: str = "accuracy"
    transductive: bool = False
    # Where its published figure is from, if not from the table's own source.
    citation: str | None = None
    # Its recipe in words, with the source.
    recipe: str = ""
    # The learning rate, and the episodes or batches, of each stage that trains.
    rates: list[float] = field(default_factory=list)
    steps: list[int] = field(default_factory=list)
    # The episodes of the full budget, if it was made to train for fewer.
    shortened_from: int | None = None
    tuning: Tuning | None = None
    pretrained: bool = False
    # Whether it is pretrained, and tested on classes of ImageNet.
    saw_test_classes: bool = False
    # The options that none of its stages reads.
    unread: list[str] = field(default_factory=list)

    @property
    def tested(self) -> dict[str, Value]:
        return tested(self.options)

    @property
    def winner(self) -> dict[str, str] | None:
        """None without a search, and empty until that is over."""
        return self.tuning.winner if self.tuning else None

    @property
    def classifies(self) -> bool:
        """Whether it is tested on images, not episodes. Cells of format 1 have no task."""
        return self.options.get("task") == "classification"

    @property
    def datasets(self) -> list[str]:
        """The one that it trained on, and any other that it was tested on."""
        return list(dict.fromkeys(str(each["dataset"]) for each in (self.options, self.tested)))

    @property
    def is_variant(self) -> bool:
        """Whether it runs our own form of a paper's method."""
        method = str(self.options["method"])
        return method in shipped_methods() and config_class(method).is_unpublished(self.options)

    @property
    def test(self) -> str:
        """Names its test episodes."""
        return json.dumps(list(map(self.tested.get, PAIRING)))

    def seed_options(self, index: int) -> dict[str, Value]:
        return self.options | {"seed": int(self.options["seed"] or 0) + index}


@dataclass(frozen=True)
class Comparison:
    """In this column, `row` is better than `against`, or worse by less than `margin`."""

    says: str
    row: str
    against: str
    # Empty where an override or the budget took the cells away.
    column: str
    margin: float


@dataclass(frozen=True)
class TableManifest:
    name: str
    title: str
    note: str
    citation: str | None
    budget: str
    overrides: dict[str, str]
    # What a user's own file sets for the whole table; None for a shipped file.
    own_options: dict[str, str] | None
    # A digest of every cell's options and revisions, selected or not.
    definition: str
    data: dict[str, DataSummary]
    cells: list[Cell]
    comparisons: list[Comparison] = field(default_factory=list)
    # For each `Cell.test`, the numbers of its episodes' classes, with spaces between.
    episode_classes: dict[str, str] = field(default_factory=dict)
    # With --seeds auto: the numbers of seeds at which its claims are tested.
    interim_analyses: list[int] = field(default_factory=list)
    # For each evaluation, the ids of its trials from the first stage on.
    stages: dict[str, list[str]] = field(default_factory=dict)
    # Raw LaTeX for the labels of some rows and columns.
    latex_labels: dict[str, str] = field(default_factory=dict)
    # Whether each figure's distance from the published one is shown.
    gaps: bool = False
    quotes: list[Quote] = field(default_factory=list)

    def classes_of(self, cell: Cell) -> NDArray[np.int64] | None:
        """[episodes, ways], if the cell has an accuracy for each of them."""
        if cell.measure != "accuracy" or cell.test not in self.episode_classes:
            return None
        numbers = np.array(self.episode_classes[cell.test].split(), np.int64)
        return numbers.reshape(-1, int(cell.tested["ways"] or 1))

    def named_for_its_data(self) -> "TableManifest":
        """With headings such as "CUB 5-shot" corrected, where the copy is another form of CUB."""
        headings = {
            cell.column: cell.column.replace(data.asked_as, data.title)
            for cell in self.cells
            for name, data in self.data.items()
            if data.asked_as and name in cell.datasets and data.title not in cell.column
        }
        # Two forms that this copy makes one still need a heading each.
        taken = {cell.column for cell in self.cells}
        headings = {
            old: f"{new} (as {old})" if new in taken else new for old, new in headings.items()
        }
        cells = [replace(x, column=headings.get(x.column, x.column)) for x in self.cells]
        claims = [replace(x, column=headings.get(x.column, x.column)) for x in self.comparisons]
        quotes = [replace(x, column=headings.get(x.column, x.column)) for x in self.quotes]
        return replace(self, cells=cells, comparisons=claims, quotes=quotes)

    def with_cells(self, cells: list[Cell]) -> "TableManifest":
        """With only the quotes of their columns."""
        columns = {cell.column for cell in cells}
        return replace(self, cells=cells, quotes=[x for x in self.quotes if x.column in columns])

    def evaluation_ids(self) -> list[str]:
        return [each for cell in self.cells for each in cell.evaluations if each]

    def completed_by(self, older: "TableManifest") -> "TableManifest":
        """With the cells that only `older` selected, if it is the same table on the same data."""
        same_data = all(
            self.data.get(name, data).fingerprint == data.fingerprint
            for name, data in older.data.items()
        )
        if older.definition != self.definition or not same_data:
            return self
        # By name, since a bundle's table has only the cells that were selected.
        ours, theirs = ({(c.row, c.column): c for c in each.cells} for each in (self, older))
        # This settles only the order: the loop joins the cells that both have.
        cells = theirs | ours if ours.keys() < theirs.keys() else ours | theirs
        for key in ours.keys() & theirs.keys():
            seeds = zip_longest(ours[key].evaluations, theirs[key].evaluations)
            # Only a cell that was selected has met its data.
            cell = ours[key] if any(ours[key].evaluations) else theirs[key]
            # Seeds of two different winners make no cell.
            joins = cell.winner == theirs[key].winner
            ids = [new or old for new, old in seeds] if joins else cell.evaluations
            cells[key] = replace(cell, evaluations=ids)
        # A bundle's table has only the quotes of those cells' columns.
        others = {cell.column for cell in older.cells} - {cell.column for cell in self.cells}
        return replace(
            self,
            quotes=self.quotes + [each for each in older.quotes if each.column in others],
            data=older.data | self.data,
            cells=list(cells.values()),
            episode_classes=older.episode_classes | self.episode_classes,
            stages=older.stages | self.stages,
            # Seeds that were added for what the results showed stay so.
            interim_analyses=sorted({*self.interim_analyses, *older.interim_analyses}),
        )


def upgrade(content: dict[str, Any]) -> None:
    """Brings a manifest of any earlier format up to date, in place."""
    for table in content["tables"]:
        table.setdefault("comparisons", [])
        table.setdefault("interim_analyses", table.pop("looks", []))
        for cell in table["cells"]:
            cell.setdefault("pretrained", str(cell["options"]["backbone"]).startswith(TIMM))
            if (method := cell["options"]["method"]) in shipped_methods():
                cell["transductive"] = cell.get("transductive") or config_class(method).transductive


@dataclass(frozen=True)
class Manifest:
    sweep: str
    tables: list[TableManifest]
    # The names of the sweep's other tables, of which nothing was selected.
    left_out: list[str]

    def selected(self) -> "Manifest":
        """Without the cells that were not selected."""
        tables = [t.with_cells([c for c in t.cells if any(c.evaluations)]) for t in self.tables]
        return replace(self, tables=tables)

    @classmethod
    def of(cls, sweep: str, names: list[str], tables: list[TableManifest]) -> "Manifest":
        """Keeps those of `tables` that have an evaluation. `names` are all the sweep's tables."""
        kept = {table.name: table for table in tables if table.evaluation_ids()}
        return cls(sweep, list(kept.values()), [name for name in names if name not in kept])

    def to_json(self) -> str:
        return json.dumps({"format": MANIFEST_FORMAT, **asdict(self)}, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> "Manifest":
        content: dict[str, Any] = json.loads(text)
        check_format(content.get("format"), MANIFEST_FORMAT, "A sweep's manifest")
        upgrade(content)
        for table in content["tables"]:
            table["data"] = {name: DataSummary(**data) for name, data in table["data"].items()}
            for cell in table["cells"]:
                cell["tuning"] = Tuning(**cell["tuning"]) if cell.get("tuning") else None
            table["cells"] = [Cell(**cell) for cell in table["cells"]]
            table["quotes"] = [Quote(**each) for each in table.get("quotes", [])]
            table["comparisons"] = [Comparison(**each) for each in table["comparisons"]]
        tables = [TableManifest(**table) for table in content["tables"]]
        return cls(content["sweep"], tables, content["left_out"])
