"""The keys of a sweep file, and the shape of each. Every scalar arrives as text."""

import re
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from orchestrator.manifest import MEASURES
from orchestrator.planning.limits import MAX_TRIALS
from trainers.errors import Refusal, unknown
from trainers.methods import takes_list

SWEEP_FORMAT = 1
DEFAULT_TRIALS = 30
TABLE_KEYS = {
    *("extends", "options", "rows", "columns", "measure"),
    *("adapts", "claims", "published", "gaps", "note", "allow_pretrained", "ranges", "trials"),
}
# The two forms that some keys may take.
LIST, MAPPING = "as a list", "as a mapping"


def _one_of(*choices: str) -> AfterValidator:
    def check(text: str) -> str:
        if text not in choices:
            raise ValueError(unknown("choice", text, choices))
        return text

    return AfterValidator(check)


def _balanced(latex: str) -> str:
    bare = re.sub(r"\\.", "", latex)
    if bare.count("{") != bare.count("}") or bare.count("$") % 2 or re.search(r"[%&\\]", bare):
        raise ValueError("its braces and dollar signs must pair up, and % and & need a backslash.")
    return latex


def _figure(text: str) -> str:
    number = r"\d{1,3}(?:\.\d{1,6})?"
    found = re.fullmatch(rf"({number}) ?%?(?: ?(?:±|\+/?-) ?({number}) ?%?)?", text, re.ASCII)
    if not found or float(found[1]) > 100:
        raise ValueError(f"{text!r} is not an accuracy in percent, such as 78.6 or 78.6 ± 0.7.")
    return " ± ".join(filter(None, found.groups()))


def _cite_key(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_:./+-]+", text):
        raise ValueError("a BibTeX key has only letters, digits and any of _ : . / + -")
    return text


def _joined(key: str, content: object) -> object:
    """An option such as milestones has one value, which may be written as a list or as pairs."""
    if isinstance(content, dict) and takes_list(key):
        pairs = {name: _joined(name, value) for name, value in content.items()}
        if all(isinstance(value, str) for value in pairs.values()):
            return " ".join(f"{name}={value}" for name, value in pairs.items())
    texts = isinstance(content, list) and all(isinstance(each, str) for each in content)
    return ",".join(cast(list[str], content)) if texts and takes_list(key) else content


def _with_lists_joined(options: object) -> object:
    if not isinstance(options, dict):
        return options
    return {key: _joined(key, content) for key, content in options.items()}


def _with_axes_joined(axes: object) -> object:
    if not isinstance(axes, dict):
        return axes
    return {
        key: [_joined(key, each) for each in axis] if isinstance(axis, list) else axis
        for key, axis in axes.items()
    }


def _form(content: object) -> str:
    return LIST if isinstance(content, list) else MAPPING


Text = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
Texts = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(lambda content: content if isinstance(content, list) else [content]),
]
Options = Annotated[
    dict[str, Annotated[str, AfterValidator(str.strip)]], BeforeValidator(_with_lists_joined)
]


class Entry(BaseModel):
    model_config = ConfigDict(defer_build=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _offer_the_nearest_key(cls, content: Any) -> Any:
        for key in content if isinstance(content, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return content


class PublishedTable(Entry):
    paper: Text
    table: Text


class Interval(Entry):
    min: float
    max: float
    scale: Annotated[Text, _one_of("linear", "log")] = "linear"

    @model_validator(mode="after")
    def _check_the_ends(self) -> Self:
        if self.min >= self.max:
            raise ValueError("the min must be below its max.")
        if self.scale == "log" and self.min <= 0:
            raise ValueError("the min must be above 0 on a log scale.")
        return self


Range = Annotated[
    Annotated[Texts, Tag(LIST)] | Annotated[Interval, Tag(MAPPING)], Discriminator(_form)
]
Ranges = Annotated[dict[str, Range], Field(min_length=1), BeforeValidator(_with_axes_joined)]


class Quoted(Entry):
    source: Annotated[Text, Field(min_length=1)]
    cite: Annotated[Text, AfterValidator(_cite_key)] = ""
    # By the column's label. A table of one column needs none.
    figures: Annotated[
        dict[Text, Annotated[Text, AfterValidator(_figure)]],
        Field(min_length=1),
        BeforeValidator(lambda content: {"": content} if isinstance(content, str) else content),
    ]


class Line(Entry):
    """A row or a column. Without a label, its options name it."""

    options: Options = {}
    label: Text | None = None
    # The published table of this row, where that is not the file's.
    published: PublishedTable | None = None
    # The row of the published table, where that is not the label.
    published_as: Text | None = None
    # Stands for the label in LaTeX, as it is written.
    latex: Annotated[Text, AfterValidator(_balanced)] | None = None
    # A row has cells only in the columns that have one of these values of each option.
    where: dict[str, Texts] = {}
    # A row of another paper's figures, for which nothing runs.
    quoted: Quoted | None = None
    # A row's own, beside the file's. With no trials, it is not searched.
    ranges: Ranges = {}
    trials: Annotated[float, Field(ge=0, le=MAX_TRIALS, multiple_of=1)] | None = None
    # The row whose winners it takes, in place of a search of its own.
    tuned_as: Annotated[Text, Field(min_length=1)] | None = None

    @model_validator(mode="after")
    def _tune_in_one_way(self) -> Self:
        if self.tuned_as and (self.ranges or self.trials is not None):
            raise ValueError("a row with tuned_as is not searched, so it has no ranges or trials.")
        if self.ranges and self.trials == 0:
            raise ValueError("a row with ranges needs at least 1 trial.")
        return self

    @model_validator(mode="after")
    def _run_nothing_for_a_quote(self) -> Self:
        if self.quoted and not self.label:
            raise ValueError("a quoted row needs a label.")
        if self.quoted and (stray := self.model_fields_set - {"label", "latex", "quoted"}):
            raise ValueError(f"a quoted row runs nothing, so it cannot have {min(stray)}.")
        return self


class ClaimEntry(Entry):
    says: Annotated[Text, Field(min_length=1)]
    row: Annotated[Text, Field(min_length=1)]
    against: Texts
    margin: float = 0.0
    where: dict[str, Texts] = {}
    of: Text | None = None


Lines = Annotated[
    Annotated[list[Line], Field(min_length=1), Tag(LIST)]
    | Annotated[dict[str, Texts], BeforeValidator(_with_axes_joined), Tag(MAPPING)],
    Discriminator(_form),
]


class SweepFile(Entry):
    version: Literal["1"] = "1"
    title: Text | None = None
    note: Text = ""
    plugins: Texts = []
    include: Texts = []
    extends: Texts = []
    options: Options = {}
    rows: Lines | None = None
    columns: Lines | None = None
    measure: Annotated[Text, _one_of(*MEASURES)] | None = None
    adapts: Annotated[Text, _one_of("no", "yes")] | None = None
    claims: list[ClaimEntry] = []
    published: PublishedTable | None = None
    gaps: Annotated[Text, _one_of("no", "yes")] | None = None
    allow_pretrained: Texts = []
    ranges: Ranges = {}
    trials: Annotated[float, Field(ge=1, le=MAX_TRIALS, multiple_of=1)] | None = None
    # In the file of a search's winner: the file of that search.
    winner_of: Annotated[Text, Field(min_length=1)] | None = None

    @property
    def has_a_table(self) -> bool:
        return bool(TABLE_KEYS & self.model_fields_set)


def _remedy(error: ErrorDetails, keys: list[str]) -> str:
    """What the last of `keys` should have held."""
    kind, top = error["type"], keys[0] if keys else ""
    if kind == "string_type" and keys[-2:-1] == ["options"]:
        return "must be one value under options. Vary it under rows or columns."
    if kind == "string_type" and MAPPING in error["loc"] and top in ("rows", "columns"):
        return f"must be a list under {top}. To search, put it under ranges."
    if "ranges" in keys[:-1] and kind in ("model_type", "missing"):
        return "is wrong: a range must be {min: A, max: B}, or a list of choices."
    if keys in (["trials"], ["rows", "trials"]):
        return f"must be a whole number from {int(top == 'trials')} to {MAX_TRIALS:,}."
    if kind.startswith(("float", "finite")):
        return "must be a number such as 0.5 or 1e-3."
    return {
        "literal_error": f"is not one that opens: this release reads {SWEEP_FORMAT}.",
        "string_type": "must be one value.",
        "string_too_short": "is empty.",
        "list_type": "must be a list.",
        "too_short": "lists no values.",
        "missing": "is missing.",
        **dict.fromkeys(("dict_type", "model_type"), "must hold `key: value` pairs."),
    }.get(kind, f"is wrong: {error['msg']}.")


def validated(content: object) -> SweepFile:
    """Refuses with the first fault's place, such as "claims, entry 2, margin"."""
    try:
        return SweepFile.model_validate(content)
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        steps = [step for step in error["loc"] if step not in (LIST, MAPPING, "")]
        while error["type"] == "string_type" and steps[-1] == 0:
            steps.pop()  # One value stands for a list of one.
        place = ", ".join(x if isinstance(x, str) else f"entry {x + 1}" for x in steps)
        if error["type"] == "value_error":
            raise Refusal(": ".join(filter(None, [place, str(error["ctx"]["error"])]))) from invalid
        remedy = _remedy(error, [step for step in steps if isinstance(step, str)])
        raise Refusal(f"{place or 'the file'} {remedy}") from invalid
