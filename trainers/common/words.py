"""Words for people, and users' own words kept as text."""

import re
import sys
from collections.abc import Sequence

# Spreadsheets skip blanks before a formula, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|[\s\x00-\x1f]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def spreadsheet_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def say(line: str) -> None:
    """On standard error, which leaves standard output to the results."""
    print(line, file=sys.stderr)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def listed(names: Sequence[str], last: str = "and") -> str:
    """Such as "a, b and c"."""
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def span(counts: Sequence[int]) -> str:
    """Such as "3" or "3 to 5"."""
    return " to ".join(dict.fromkeys(f"{each:,}" for each in (min(counts), max(counts))))


def encodable(name: str) -> str:
    """A file's name may have bytes that are not UTF-8, which no font or page can show."""
    return name.encode(errors="replace").decode()
