"""Our side of the benchmarks: the same calls that a trial makes."""

from functools import partial

from benchmarks.timing import Contender, Setting, Work
from trainers.data.episodes import episodes_of
from trainers.options import Value
from trainers.scoring.accuracy import count_correct
from trainers.training.loop import Loop


def new_loop(setting: Setting, **options: Value) -> Loop:
    return Loop.untrained(setting.config(**options), setting.catalog, setting.device)


def _step(options: dict[str, Value], setting: Setting) -> Work:
    return new_loop(setting, **options).advance


def step(**options: Value) -> Contender:
    """One update: sampling, augmentation, forward, backward and Adam."""
    return Contender(partial(_step, options))


def _test(options: dict[str, Value], setting: Setting) -> Work:
    loop = new_loop(setting, **options)
    config, catalog = loop.config, loop.loader.catalog
    return lambda: count_correct(
        loop.learner, loop.loader, episodes_of(catalog, "novel", config), config.shots
    )


def test(**options: Value) -> Contender:
    """Drawing the episodes, embedding their images and scoring them."""
    return Contender(partial(_test, options))
