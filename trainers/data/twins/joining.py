"""Groups that grow as their members are joined."""

from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray


class Groups:
    def __init__(self, count: int) -> None:
        # For each item, the first of its group.
        self.of: NDArray[np.int64] = np.arange(count)

    def join(self, first: int, second: int) -> None:
        kept, gone = sorted(self.of[[first, second]])
        if kept != gone:
            self.of[self.of == gone] = kept

    def join_by(self, keys: Iterable[Hashable | None]) -> None:
        """Those that have the same key, unless it is None."""
        firsts: dict[Hashable, int] = {}
        for item, key in enumerate(keys):
            if key is not None and firsts.setdefault(key, item) != item:
                self.join(firsts[key], item)
