"""The errors that a user is meant to read."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches


class Refusal(Exception):
    """Bad input. The message names the cause and the remedy; commands exit with status 2."""


class MissingData(Refusal):
    """A data set is not to be had, though others may be."""


class Unreadable(Refusal):
    """One image file is at fault, and the others may be sound."""


class Inapplicable(Refusal):
    """Sound options that this method, or this data set, cannot serve. Others may."""


class TrialFailed(Exception):
    """A trial began and could not finish. The message says why."""


class Diverged(TrialFailed):
    """The numbers stopped being finite. Training again would end the same way."""


class OutOfMemory(TrialFailed):
    """The message says which flag or option to change."""


class StorageFault(TrialFailed):
    """The storage failed, and not the trial. Repeating the command later may well succeed."""


class DiskFull(StorageFault):
    pass


class Busy(Exception):
    """Another process holds a lock for which this one would not wait."""


class Paused(Exception):
    """Raised by whoever a loop reports to. The loop saves a checkpoint, and passes it on."""


def hint(name: str, valid: Iterable[str]) -> str:
    """Offers the valid names nearest to a mistyped one, or else all of them."""
    names = sorted(valid)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    if not nearest:
        return f"Choose from: {', '.join(names)}."
    likeness = {each: SequenceMatcher(None, each, name.lower()).ratio() for each in names}
    as_near = [repr(each) for each in names if likeness[each] == likeness[nearest[0]]]
    return f"Did you mean {' or '.join(as_near[:3])}?"


def unknown(kind: str, name: str, valid: Iterable[str]) -> Refusal:
    return Refusal(f"Unknown {kind} {name!r}. {hint(name, valid)}")
