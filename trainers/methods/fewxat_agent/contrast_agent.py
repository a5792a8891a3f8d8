"""A map agent that starts by covering whatever looks unlike the image's border.

A reward is one number for three places, too little to find a photo's subject from scratch in a
short training. The border is mostly background, so this prior finds it, and rewards correct that.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.config.patches import PATCHES, patch_side
from trainers.methods.fewxat_agent.config import AgentConfig
from trainers.methods.fewxat_agent.map_agent import STRIDE, Choices, MapAgent

# Colour tells a subject from its ground better than brightness, which shadows change.
COLOUR_WEIGHT = 2
# Above rounding, so that a flat image leaves only the usual place.
LEAST_CONTRAST = 1e-3
# In shares of the side. Above the centre, as heads are.
USUAL_PLACE = (0.5, 0.25)
USUAL_SPREAD = 0.3
# This much overlap_penalty divides the contrast under an earlier patch by e.
PENALTY_UNIT = 6


def border_contrast(images: Tensor) -> Tensor:
    """[n, cells]: each one's squared distance from the border cell that it most resembles."""
    means = F.avg_pool2d(images, STRIDE)
    variances = F.avg_pool2d(images.square(), STRIDE) - means.square()
    texture = variances.mean(dim=1).clamp(min=0).sqrt()
    red, green, blue = COLOUR_WEIGHT * means.transpose(0, 1)
    cells = torch.stack([means.mean(dim=1), texture, red - green, (red + green) / 2 - blue], dim=-1)
    border = torch.cat([cells[:, 0], cells[:, -1], cells[:, 1:-1, 0], cells[:, 1:-1, -1]], dim=1)
    return torch.cdist(cells.flatten(1, 2), border).amin(dim=-1).square() + LEAST_CONTRAST


def _bell(offsets: Tensor, spread: float) -> Tensor:
    return (-offsets.square().sum(dim=-1) / (2 * spread**2)).exp()


class ContrastAgent(MapAgent):
    worth: Tensor
    left: Tensor
    # The middle patch starts nearest to the lower half, so it takes what the others leave.
    order = (0, 2, 1)

    def __init__(self, config: AgentConfig) -> None:
        super().__init__(config)
        # Untrained, it follows the prior alone.
        nn.init.zeros_([*self.scorer.parameters()][-1])
        size, side = config.image_size, patch_side(config.image_size)
        cells = self.view_size // STRIDE
        axis = (torch.arange(cells) + 0.5) * size / cells
        places = torch.cartesian_prod(axis, axis).flip(-1)
        # [patches, goals, cells, 2] from the centre of a patch at the end of its route.
        offsets = places - (self.routes[:, :, -1, None] + side / 2)
        inside = ((side / 2 - offsets.abs()) * cells / size + 0.5).clamp(0, 1).prod(dim=-1)
        usual = _bell(places / size - torch.tensor(USUAL_PLACE), USUAL_SPREAD)
        # The bell centres a small subject in its patch.
        self.register_buffer("worth", inside * _bell(offsets, side / 2) * usual, persistent=False)
        # Never all of it, which would leave a later patch the logarithm of zero.
        taken = 1 - max(math.exp(-config.overlap_penalty / PENALTY_UNIT), 1e-6)
        self.register_buffer("left", 1 - taken * inside, persistent=False)

    def choices(self, images: Tensor, scores: Tensor) -> Choices:
        contrast, goals, priors = border_contrast(images), {}, {}
        for patch in self.order:
            prior = self.config.contrast_weight * (contrast @ self.worth[patch].T).log()
            priors[patch] = prior.expand(len(scores), -1, -1)
            goals[patch] = self.choose(prior + scores[:, :, patch])
            if patch != self.order[-1]:
                contrast = contrast * self.left[patch, goals[patch]]
        return Choices(*(torch.stack([x[n] for n in range(PATCHES)], 2) for x in (goals, priors)))

    def surprises(self, log_probs: Tensor, biases: Tensor) -> Tensor:
        """Relative to the prior, or the entropy bonus would teach the scorer to cancel it."""
        return (biases + self.reach).log_softmax(dim=-1) - log_probs
