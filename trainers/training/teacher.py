"""Distillation from a whole-image teacher (Hinton, Vinyals and Dean, 2015)."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from trainers.errors import Refusal
from trainers.methods.base import Episode, Learner
from trainers.methods.losses import labelled_logits

TEMPERATURE = 4


def _losses_and_logits(learner: Learner[Any], episode: Episode) -> tuple[dict[str, Tensor], Tensor]:
    with labelled_logits() as seen:
        terms = learner.losses(episode)
    if not seen:
        raise Refusal(
            f"{learner.config.method} passes no logits to label_losses, so a teacher has nothing "
            "to correct. Leave teacher out."
        )
    return terms, seen[0].flatten(0, -2)


def taught_losses(
    learner: Learner[Any], teacher: Learner[Any], episode: Episode
) -> dict[str, Tensor]:
    """The learner's own, and how far its softened answers lie from the teacher's."""
    with torch.no_grad():
        # A method with inner steps turns gradients on again.
        taught = _losses_and_logits(teacher, episode)[1].detach()
    terms, logits = _losses_and_logits(learner, episode)
    own, wanted = (F.log_softmax(each / TEMPERATURE, dim=-1) for each in (logits, taught))
    gap = TEMPERATURE**2 * F.kl_div(own, wanted, reduction="batchmean", log_target=True)
    return terms | {"loss": terms["loss"] + gap, "teacher_loss": gap}
