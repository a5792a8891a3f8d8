"""Which of the labels that someone typed name one class, and which name several."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from trainers.common.words import spreadsheet_text
from trainers.data.photos.csv_table import plain

# With their capitals, since Na and Nan may well be classes.
MISSING = {"", "NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
# In a code as short as this, such as the genotypes Aa and aa, a capital is no slip.
LONGEST_CODE = 2


def as_typed(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell


def tidied(cell: str) -> str:
    """Without what a spreadsheet or a slip of the hand adds."""
    label = " ".join(unicodedata.normalize("NFC", as_typed(cell)).split())
    return re.sub(r"^(\d+)[.,]0$", r"\1", label)


def classes_of(labels: Iterable[str]) -> dict[str, str]:
    """For each label, the first spelling of its class."""
    firsts: dict[str, str] = {}
    classes = {}
    for label in labels:
        bare = label.strip(".,;: ") or label
        key = bare if len(bare) <= LONGEST_CODE else plain(bare)
        classes[label] = firsts.setdefault(key, label)
    return classes


def lists_classes(label: str, known: Collection[str]) -> bool:
    """Such as "crack;dent". `known` are all the labels, in their plain spelling."""

    def are_known(separators: str) -> list[bool]:
        pieces = [each for each in map(plain, re.split(separators, label)) if each]
        return [each in known for each in pieces] if len(pieces) > 1 else [False]

    # A comma may be part of one name, as in "Crow, American". The braces are Label Studio's.
    return any(are_known("[;|]")) or all(are_known("[,+&/]")) or label.startswith('{"choices"')


def may_list_classes(label: str, known: Collection[str]) -> bool:
    """Such as "crack dent", though "blue green" is one colour."""
    return len(words := plain(label).split()) > 1 and all(each in known for each in words)
