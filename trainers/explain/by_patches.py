"""Explaining by the three patches that the classifier saw."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor

from trainers.common.drawing import BLUE, ORANGE, PHONE_INCHES, PINK, show_photo
from trainers.config.patches import patch_side
from trainers.data.views import Views
from trainers.explain.explainer import Evidence, Explainer, Findings, Photos
from trainers.explain.regions import Points, crop, squares
from trainers.methods.on_patches import OnPatches
from trainers.methods.patches import PatchLearner, centre_corners
from trainers.scoring.classifier import Classifier


@dataclass(frozen=True)
class PatchEvidence(Evidence):
    # [stops, patches, 2] of the patches' centres. The last stop is what was classified.
    paths: Points
    side: float

    def figure(self, photos: Photos, image: int, label: str) -> Figure:
        figure, photo = Figure((PHONE_INCHES, 4.2), layout="constrained"), photos(image)
        grid, side = figure.add_gridspec(3, 2, width_ratios=(4, 1)), self.side
        show_photo(whole := figure.add_subplot(grid[:, 0]), photo)
        for patch, colour in enumerate((BLUE, ORANGE, PINK)):
            path = self.paths[:, patch]
            if len(path) > 1:
                whole.plot(*path.T, c="white", lw=3)
                whole.plot(*path.T, "o-", c=colour, lw=1.5, markevery=[0], mec="white")
            whole.add_patch(
                Rectangle(path[-1] - side / 2, side, side, fill=False, ec=colour, lw=2.5)
            )
            show_photo(alone := figure.add_subplot(grid[patch, 1]), crop(photo, path[-1], side))
            alone.add_patch(Rectangle((0, 0), 1, 1, fill=False, ec=colour, lw=5))
        moved = "Each patch started at its dot. " if len(self.paths) > 1 else ""
        figure.supxlabel(f"{moved}The classifier saw only the three crops.", size=9)
        return figure


def patch_findings(views: Views, corners: Tensor, side: int, rng: np.random.Generator) -> Findings:
    """Of patches of `side` pixels at [n, patches, 2], beside random and central ones as large."""
    images, size = views.images, views.images.shape[-1]

    def covered(corners: Tensor) -> Tensor:
        offsets = views.parts[:, :, None] * size - corners[:, None]
        return ((offsets >= 0) & (offsets <= side)).all(dim=-1).any(dim=-1)

    anywhere = torch.from_numpy(rng.integers(size - side + 1, size=corners.shape))
    hits = {
        "coverage": covered(corners),
        "coverage_random": covered(anywhere.to(images.device)),
        "coverage_centre": covered(centre_corners(images, side=side)),
    }
    ranked = squares(corners, side, size)
    # Moved and wrapped round, so that the control removes the very same area.
    moved = [each.roll(rng.integers(size, size=2).tolist(), (0, 1)) for each in ranked]
    return Findings(ranked, torch.stack(moved), hits)


class PatchExplainer(Explainer[PatchLearner[Any] | OnPatches]):
    def evidence(self, classifier: Classifier, image: int) -> PatchEvidence:
        source, size = classifier.source, self.learner.config.image_size
        corners = self.learner.paths(source.test_views(np.array([image])).images)[0]
        centres = ((corners + patch_side(size) / 2) / size).cpu().numpy()
        how = source.preprocessing
        return PatchEvidence(how.on_the_photo(centres), patch_side(size) / how.side)

    def findings(
        self, views: Views, episode: tuple[Tensor, Tensor], rng: np.random.Generator
    ) -> Findings:
        side = patch_side(views.images.shape[-1])
        return patch_findings(views, self.learner.corners(views.images), side, rng)
