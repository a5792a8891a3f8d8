"""Benchmarks' pickles of whole numbers. Reading builds their arrays, and runs nothing else."""

import codecs
import pickle
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from trainers.errors import Refusal


def _whole_type(kind: str, *_: object) -> np.dtype[Any]:
    if not re.fullmatch("[ui][1248]", kind):
        raise pickle.UnpicklingError(f"it holds an array of {kind}, not of whole numbers")
    return np.dtype(kind, copy=True)


class _NumbersOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        allowed = {
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "numpy.core.multiarray.scalar": np.int64(0).__reduce__()[0],
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": _whole_type,
            # How Python 3 writes bytes for Python 2.
            "_codecs.encode": lambda text, _: codecs.encode(text, "latin1"),
        }
        if (asked := f"{module}.{name}".replace("._core.", ".core.")) not in allowed:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return allowed[asked]


def read_numbers(
    path: Path, keys: Sequence[str | tuple[str, ...]], what: str, remedy: str
) -> list[Any]:
    """The values of a pickled dictionary. A tuple holds the names that one key goes by."""
    try:
        with path.open("rb") as stream:
            content = _NumbersOnly(stream, encoding="latin1").load()
        names = ((key,) if isinstance(key, str) else key for key in keys)
        return [content[next((x for x in each if x in content), each[0])] for each in names]
    except (OSError, EOFError, LookupError, TypeError, ValueError, pickle.UnpicklingError) as error:
        raise Refusal(f"{path} is not {what}: {error}. {remedy}") from error
