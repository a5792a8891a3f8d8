"""The ranges of a search."""

from dataclasses import dataclass

from orchestrator.shapes import as_choice, as_mapping, as_number, as_texts
from trainers.errors import Refusal

DEFAULT_TRIALS = 30
MAX_TRIALS = 10_000
# These change the question, so validation accuracies that differ in them cannot be ranked.
UNSEARCHABLE = {
    *("method", "task", "dataset", "ways", "shots", "queries", "seed", "device", "timed"),
    *("other_load", "val_episodes", "test_episodes", "test_queries", "locator"),
}


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool


Range = Interval | list[str]


@dataclass(frozen=True)
class Space:
    ranges: dict[str, Range]
    trials: int


def _range(name: str, content: object) -> Range:
    if name in UNSEARCHABLE:
        raise Refusal(f"{name} cannot be searched. Set it under options, or compare it under rows.")
    if isinstance(content, list):
        return list(dict.fromkeys(as_texts(content, name)))
    if not isinstance(content, dict) or not {"min", "max"} <= content.keys():
        raise Refusal(f"the range of {name} must be {{min: A, max: B}}, or a list of choices.")
    as_mapping(content, name, {"min", "max", "scale"})
    low, high = (as_number(content[end], f"the {end} of {name}") for end in ("min", "max"))
    log = as_choice(content.get("scale", "linear"), "scale", ("linear", "log")) == "log"
    if low >= high:
        raise Refusal(f"the min of {name} must be below its max.")
    if log and low <= 0:
        raise Refusal(f"the min of {name} must be above 0 on a log scale.")
    return Interval(low, high, log)


def read_space(ranges: object, trials: object) -> Space:
    count = as_number(str(DEFAULT_TRIALS) if trials is None else trials, "trials")
    if not (count.is_integer() and 1 <= count <= MAX_TRIALS):
        raise Refusal(f"trials must be a whole number from 1 to {MAX_TRIALS:,}.")
    if not (content := as_mapping(ranges, "ranges")):
        raise Refusal("ranges names no option.")
    return Space({name: _range(name, each) for name, each in content.items()}, int(count))
