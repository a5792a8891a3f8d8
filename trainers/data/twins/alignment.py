"""How well one photo's fine detail can be laid over another's.

Photos of one kind of thing share an outline. Only those of one object share its detail too.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.float32]

SIDE = 64
# Detail is what lies between these two blurs, in pixels of a sketch.
FINE, COARSE = 0.9, 2.2
# Of the side: how far apart the two may lie, and how much of it is left out at each edge.
MOST_SHIFT, EDGE = 0.22, 0.07
STEPS = 8
# Refining reaches about half of this by itself.
ZOOM = 1.15
# How much the sizes of two photos' pixels may differ. Beyond that, anything fits anything.
MOST_STRETCH = 0.35


def sketch(photo: Image.Image) -> NDArray[np.uint8]:
    return np.asarray(photo.convert("L").resize((SIDE, SIDE), Image.Resampling.BILINEAR))


@cache
def _blur(deviation: float) -> Floats:
    weights = np.exp(-((np.subtract.outer(*[np.arange(SIDE)] * 2) / deviation) ** 2) / 2)
    # Without the far weights, which are so small that multiplying by them is slow.
    weights[weights < 1e-6] = 0
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _blurred(images: Floats, deviation: float) -> Floats:
    return _blur(deviation) @ images @ _blur(deviation).T


def details(sketches: NDArray[np.uint8]) -> Floats:
    """[n, side, side], evened out so that one strong edge counts for no more than a texture."""
    grey = sketches.astype(np.float32)
    detail = _blurred(grey, FINE) - _blurred(grey, COARSE)
    energy = _blurred(detail**2, 2 * COARSE)
    return np.asarray(detail / np.sqrt(energy + 0.1 * energy.mean((1, 2), keepdims=True) + 0.01))


def turns(images: Floats) -> Floats:
    """[8, ..., side, side]: in every quarter turn, and mirrored."""
    sides = (images, images[..., ::-1])
    return np.stack([np.rot90(each, turn, (-2, -1)) for each in sides for turn in range(4)])


def unit(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9))


def halved(images: Floats) -> Floats:
    rows = images[..., ::2, :] + images[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _rough_fit(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """For each pair: the second in its best turn, and the best shift [2] of rows and columns."""
    half, pairs = SIDE // 2, np.arange(len(first))
    window = np.outer(*[np.hanning(half + 2)[1:-1] ** 0.5] * 2).astype(np.float32)
    spectra = np.fft.rfft2(turns(halved(second) * window))
    overlaps = np.fft.irfft2(spectra * np.fft.rfft2(halved(first) * window).conj())
    shifts = np.fft.fftfreq(half, 1 / half).astype(int)
    shifts = shifts[abs(shifts) <= MOST_SHIFT * half]
    overlaps = overlaps[..., shifts, :][..., shifts].swapaxes(0, 1)
    best = overlaps.reshape(len(first), -1).argmax(axis=1)
    turn, *places = np.unravel_index(best, overlaps.shape[1:])
    return turns(second)[turn, pairs], 2 * shifts[np.stack(places, axis=1)].astype(np.float32)


def _sampled(images: Floats, places: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Bilinearly, at [n, 2, points] rows and columns. With which of them lie inside."""
    inside = np.asarray(((places >= 0) & (places <= SIDE - 1)).all(axis=1))
    places = places.clip(0, SIDE - 1.001)
    whole = np.floor(places)
    down, across = (places - whole).swapaxes(0, 1)
    at = (whole[:, 0] * SIDE + whole[:, 1]).astype(np.intp)
    at += SIDE**2 * np.arange(len(images))[:, None]
    a, b, c, d = (images.ravel().take(at + step) for step in (0, 1, SIDE, SIDE + 1))
    top, bottom = a + (b - a) * across, c + (d - c) * across
    return (top + (bottom - top) * down) * inside, inside


def _best_fit(first: Floats, second: Floats) -> Floats:
    """An affine map is refined from the best shift, by the method of Lucas and Kanade."""
    second, shifts = _rough_fit(first, second)
    middle, kept = (SIDE - 1) / 2, slice(round(EDGE * SIDE), -round(EDGE * SIDE), 2)
    rows, columns = np.mgrid[:SIDE, :SIDE][:, kept, kept].reshape(2, -1) - middle
    grid = np.stack([rows, columns, np.ones_like(rows)]).astype(np.float32)
    maps = np.tile(np.eye(2, 3, dtype=np.float32), (len(first), 1, 1))
    maps[..., 2] = shifts
    wanted = first[:, kept, kept].reshape(len(first), -1)
    slopes = np.stack([np.gradient(first, axis=x) for x in (1, 2)], axis=1)[..., kept, kept]
    effects = (slopes.reshape(len(first), 2, 1, -1) * grid).reshape(len(first), 6, -1)
    solver = np.linalg.inv(effects @ effects.swapaxes(1, 2) + np.eye(6, dtype=np.float32))
    best = np.zeros(len(first), np.float32)
    for _ in range(STEPS):
        found, inside = _sampled(second, maps @ grid + np.float32(middle))
        is_sound = abs(maps[..., :2] - np.eye(2)).max(axis=(1, 2)) < MOST_STRETCH
        best = np.maximum(best, is_sound * (unit(found) * unit(wanted * inside)).sum(axis=1))
        # Noise makes every step too short, so they are lengthened.
        step = 1.7 * solver @ (effects @ (wanted * inside - found)[..., None])
        maps += step.reshape(-1, 2, 3)
    return best


def _zoomed(images: Floats) -> Floats:
    axis = np.arange(SIDE) - (SIDE - 1) / 2
    weights = (1 - abs(np.subtract.outer(axis / ZOOM, axis))).clip(0).astype(np.float32)
    return np.asarray(weights @ images @ weights.T)


def agreement(first: Floats, second: Floats) -> Floats:
    """[pairs] from 0 to 1: the correlation of their `details`, laid over one another at best."""
    attempts = ((first, second), (_zoomed(first), second), (_zoomed(second), first))
    return np.asarray(np.max([_best_fit(*each) for each in attempts], axis=0))
