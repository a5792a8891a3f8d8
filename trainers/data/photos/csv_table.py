"""A CSV file with known columns, however a spreadsheet has saved it."""

import csv
import io
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from trainers.errors import Refusal

MAX_BYTES = 100_000_000
LINES_ABOVE_THE_HEADER = 20

# Its line, and its cells by column.
Row = tuple[int, dict[str, str]]
# For each column that is needed, the headings that it may have, the likeliest first.
Columns = Mapping[str, Sequence[str]]


class NoHeader(Refusal):
    pass


class Table(NamedTuple):
    rows: list[Row]
    delimiter: str
    # As they are written. A row's keys are their plain spellings.
    headings: list[str]


def plain(text: str) -> str:
    """One spelling for what a person takes for the same word."""
    return " ".join(unicodedata.normalize("NFKC", text).lower().split())


@contextmanager
def naming(file: Path) -> Iterator[None]:
    """Makes any fault in reading it a refusal that names it."""
    try:
        if file.stat().st_size > MAX_BYTES:
            raise Refusal(f"it is over the limit of {MAX_BYTES:,} bytes.")
        yield
    except UnicodeError as error:
        kind = '"CSV UTF-8"' if file.suffix.lower() == ".csv" else "UTF-8"
        raise Refusal(f"{file} is not UTF-8 text. Save it as {kind}.") from error
    except Refusal as error:
        raise type(error)(f"{file}: {error}") from error
    except (OSError, csv.Error) as error:
        raise Refusal(f"{file}: {error}") from error


def _header(lines: list[str], columns: Columns) -> tuple[int, str, list[str], dict[str, str]]:
    """Its index, the file's delimiter, the headings, and which of them each column is."""
    for index, line in enumerate(lines[:LINES_ABOVE_THE_HEADER]):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = list(map(plain, cells))
            found = {key: next((x for x in columns[key] if x in names), None) for key in columns}
            if all(name and names.count(name) == 1 for name in found.values()):
                return index, delimiter, cells, {key: str(found[key]) for key in found}
    raise NoHeader(f"no line near its top names the columns {','.join(columns)}, each once.")


def read_table(file: Path, columns: Columns) -> Table:
    """Call it within `naming(file)`."""
    lines = io.StringIO(file.read_text(encoding="utf-8-sig")).readlines()
    start, delimiter, written, headings = _header(lines, columns)
    names = list(map(plain, written))
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    while not names[-1]:
        names.pop()
    rows = []
    for cells in reader:
        line, cells = start + 1 + reader.line_num, [cell.strip() for cell in cells]
        if any(cells[len(names) :]):
            raise Refusal(
                f"line {line} has more cells than the header. Put quotes around a name or a "
                f"number that holds {delimiter!r}."
            )
        row = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
        # Files that were joined repeat their header.
        if any(cells) and any(plain(row[name]) != name for name in headings.values()):
            rows.append((line, row | {key: row[name] for key, name in headings.items()}))
    return Table(rows, delimiter, [each.strip() for each in written if each.strip()])
