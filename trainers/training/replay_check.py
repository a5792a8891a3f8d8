"""Whether a step that is declared fit for capture is so, as far as the stand-in can show."""

from dataclasses import replace

from trainers.config import Config
from trainers.data.benchmarks.synthetic import Synthetic
from trainers.device.stand_in import DEVICE, stand_in
from trainers.training.loop import Loop
from trainers.training.rehearsal import Scene, rehearse
from trainers.training.step_mode import why_not_declared


def replay_fault(config: Config) -> str:
    """Empty if its replay gives the eager losses and weights, or if it would never be replayed."""
    if not config.steps:
        return ""
    with stand_in():
        # The stand-in has no autocast.
        config = replace(config, precision="float32")
        loop = Loop.untrained(config, Synthetic(config.dataset), DEVICE)
        if why_not_declared(loop.learner):
            return ""
        return rehearse(Scene.of(loop.learner, loop.loader), timed=False).fault
