"""Declaring an option once, and reading its value from text."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, fields
from enum import Enum
from functools import cache, cached_property
from itertools import chain
from typing import Any, Literal, cast, get_args, get_origin, get_type_hints

from trainers.errors import Refusal, unknown

Value = str | int | float | None
AUTO = "auto"
UNSET: Any = object()
TRUTHS = {"yes": True, "true": True, "no": False, "false": False}


class Role(Enum):
    TRAINING = "training"  # part of the trial's id
    SCORING = "scoring"  # part of the evaluation's id alone
    RESOURCE = "resource"  # part of neither


@dataclass(frozen=True)
class Spec:
    about: str
    role: Role = Role.TRAINING
    least: float = -math.inf
    most: float = math.inf
    above: float = -math.inf
    # The paper's own setting. Any other is a departure, which captions name.
    paper: Any = UNSET
    # For an option added after a release: the old behaviour's value, at which ids omit it.
    omitted_at: Any = UNSET
    # Beside those of its Literal: the choices that plugins have added.
    more_choices: Collection[str] = ()
    # Anything that goes on from this is a choice too.
    open_prefix: str | None = None
    # False if a step costs the same at any value, so that one timing stands for them all.
    affects_pace: bool = True
    # False if it changes the question, so that validations which differ in it cannot be ranked.
    searchable: bool = True
    # Whether its one value is several, which a file may give as a list.
    takes_list: bool = False
    # What stands for a value in an id.
    identity: Callable[[Value], Value] = lambda value: value

    def departs_at(self, value: Value) -> bool:
        """Whether the paper gives a setting, and `value` is another."""
        return self.paper not in (UNSET, value)


def option(default: Value, about: str, **spec: Any) -> Any:
    """A config field. `X | None` fields read "auto" as None."""
    return field(default=default, metadata={"spec": Spec(about, **spec)})


def redeclared(config_class: type, name: str, default: Value) -> Any:
    """That class's option, with another default."""
    return field(default=default, metadata=vars(options_of(config_class)[name]))


@dataclass(frozen=True)
class Option:
    name: str
    kind: Any
    default: Value
    spec: Spec

    @cached_property
    def _kinds(self) -> tuple[Any, ...]:
        """The members of a union."""
        members = () if get_origin(self.kind) is Literal else get_args(self.kind)
        return members or (self.kind,)

    @cached_property
    def choices(self) -> dict[str, Value]:
        """The values that its kind lists, by their spellings."""
        literals = (get_args(each) for each in self._kinds if get_origin(each) is Literal)
        truths = (True, False) if bool in self._kinds else ()
        return {show(value): value for value in chain(*literals, truths)}

    def read(self, raw: object) -> Value:
        """The typed, checked value of `raw`, which is text or already typed."""
        text = show(raw) if raw is None or isinstance(raw, bool) else str(raw).strip()
        text = text.strip("[]") if self.spec.takes_list else text
        kinds, choices, prefix = self._kinds, self.choices, self.spec.open_prefix
        if choices and (name := text if text in choices else spelled(text)) in choices:
            return choices[name]
        if text == AUTO and type(None) in kinds:
            return None
        if str in kinds or text in self.spec.more_choices or (prefix and text.startswith(prefix)):
            return text
        if bool in kinds:
            raise Refusal(f"{self.name} must be yes or no, not {text!r}.")
        if choices and int not in kinds and float not in kinds:
            raise unknown(self.name, text, [*choices, *self.spec.more_choices])
        return self._number(text, whole=int in kinds)

    def _number(self, text: str, whole: bool) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (whole and not number.is_integer()):
            wanted = "a whole number" if whole else "a number such as 0.5 or 1e-3"
            wanted = " or ".join([wanted, *self.choices])
            raise Refusal(f"{self.name} must be {wanted}, not {text!r}.")
        for broken, rule, bound in (
            (number < self.spec.least, "at least", self.spec.least),
            (number <= self.spec.above, "above", self.spec.above),
            (number > self.spec.most, "at most", self.spec.most),
        ):
            if broken:
                raise Refusal(f"{self.name} must be {rule} {show(bound)}, not {text}.")
        # Adding zero turns -0.0 into 0.0, which would otherwise hash differently.
        return int(number) if whole else number + 0.0


def options_of(config_class: type) -> dict[str, Option]:
    return _declared(config_class)


@cache
def _declared(config_class: type) -> dict[str, Option]:
    # Not each field's `type`, which is text where a plugin postpones its annotations.
    kinds = get_type_hints(config_class)
    # One that is redeclared keeps its kind, and so its choices.
    kinds |= {f.name: f.metadata["kind"] for f in fields(config_class) if "kind" in f.metadata}
    return {
        f.name: Option(f.name, kinds[f.name], cast(Value, f.default), f.metadata["spec"])
        for f in fields(config_class)
    }


def show(value: Value) -> str:
    """A value as a user would type it."""
    if value is None:
        return AUTO
    if isinstance(value, bool):
        return "yes" if value else "no"
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)


def spelled(value: Value) -> str:
    """One spelling for a value, so that 1e-3 and 0.001 are the same, whatever its option."""
    try:
        return show(float(show(value)) + 0.0)
    except ValueError:
        text = show(value).strip()
        return show(TRUTHS.get(text.lower(), text))


def split_pairs(pairs: Iterable[str]) -> dict[str, str]:
    """`KEY=VALUE` words from a command line."""
    found: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals and value):
            raise Refusal(f"Expected KEY=VALUE, such as shots=1, not {pair!r}.")
        if key in found:
            raise Refusal(f"{key} is given twice ({found[key]} and {value}). Give it once.")
        found[key] = value
    return found
