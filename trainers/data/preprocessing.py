"""How a photo becomes a test view. Every model file carries its own."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MARGIN = 1.15
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Preprocessing:
    """Resize to a square of `side`, crop the central `size`, and normalise RGB from 0 to 1."""

    side: int
    size: int
    mean: tuple[float, ...] = MEAN
    std: tuple[float, ...] = STD

    @classmethod
    def of(cls, image_size: int) -> "Preprocessing":
        return cls(int(image_size * MARGIN), image_size)

    @property
    def view(self) -> NDArray[np.float32]:
        """Where the crop starts and ends, as shares of the photo's width or height."""
        return self.on_the_photo(np.array([0, 1], np.float32))

    def on_the_photo(self, points: NDArray[np.float32]) -> NDArray[np.float32]:
        """From shares of the view's side to shares of the photo's width and height."""
        in_pixels = (self.side - self.size) // 2 + points * self.size
        return (in_pixels / self.side).astype(np.float32)
