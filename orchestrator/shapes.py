"""Checking that a piece of a sweep file has the shape that its key needs."""

import math
from typing import Any

from trainers.errors import Refusal, unknown


def as_mapping(content: object, what: str, keys: set[str] | None = None) -> dict[str, Any]:
    if not isinstance(content, dict):
        raise Refusal(f"{what} must hold `key: value` pairs.")
    for key in content:
        if keys and key not in keys:
            raise unknown("key", key, keys)
    return content


def as_text(content: object, what: str) -> str:
    if not isinstance(content, str):
        raise Refusal(f"{what} must be one value.")
    return " ".join(content.split())


def as_texts(content: object, what: str) -> list[str]:
    values = content if isinstance(content, list) else [content]
    if not values:
        raise Refusal(f"{what} lists no values.")
    return [as_text(value, f"each value of {what}") for value in values]


def as_number(content: object, what: str) -> float:
    text = as_text(content, what)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise Refusal(f"{what} must be a number such as 0.5 or 1e-3, not {text!r}.")
    return number


def as_choice(content: object, what: str, choices: tuple[str, ...]) -> str:
    if (text := as_text(content, what)) not in choices:
        raise unknown(what, text, choices)
    return text
