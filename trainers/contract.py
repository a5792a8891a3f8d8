"""What every method and backbone must do. Each check raises AssertionError if it does not.

@pytest.mark.parametrize("check", contract.CHECKS)
def test_mine(check, tmp_path):
    check(contract.tiny("my_method"), tmp_path)
"""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trainers.backbones.trunks import PretrainedTrunk, trunks_in
from trainers.config import Config
from trainers.data.benchmarks.synthetic import IMAGES_A_CLASS, Synthetic
from trainers.data.episodes import fixed_episodes
from trainers.data.loader import Loader
from trainers.device.stand_in import DEVICE as GPU
from trainers.device.stand_in import stand_in
from trainers.methods import build_learner, make_config
from trainers.models import load_model, save_model, weights_of
from trainers.options import Value
from trainers.scoring.accuracy import accuracy, count_correct, scoring
from trainers.storage.identity import Evaluation
from trainers.storage.records import Point
from trainers.storage.trial_folders import Storage
from trainers.training.budgets import load_budget, settled
from trainers.training.loop import Loop
from trainers.training.replay_check import replay_fault
from trainers.training.trainer import Trainer

CPU = torch.device("cpu")
TINY: dict[str, Value] = {
    "width": 8,
    "image_size": 32,
    "ways": 2,
    "shots": 2,
    "queries": 2,
    "train_episodes": 4,
    "val_every": 2,
    "val_episodes": 4,
    "test_episodes": 6,
    "test_queries": 2,
    "device": "cpu",
}


def tiny(method: str = load_budget("demo").method, **options: Value) -> Config:
    """A trial of about a second, on synthetic creatures."""
    return make_config(settled({"method": method, "dataset": "synthetic", **TINY, **options}))


def new_loop(config: Config, folder: Path, device: torch.device = CPU) -> Loop:
    catalog = Synthetic(config.dataset)
    torch.manual_seed(0)
    learner = build_learner(config, len(catalog.part_names), catalog.training_classes(config))
    return Loop(
        learner.to(device).train(), Loader(catalog, config, device), folder / "checkpoint.pt"
    )


def _train(loop: Loop, steps: int = 1) -> None:
    """As far as the method trains at all."""
    for _ in range(min(steps, loop.config.steps)):
        loop.advance()


def _lasting(config: Config, updates: int) -> Config:
    """A stage may train for only a share of train_episodes."""
    share = replace(config, train_episodes=1000).steps / 1000 or 1
    return replace(config, train_episodes=math.ceil(updates * config.episodes_an_update / share))


def _same(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def _curve(config: Config, folder: Path) -> list[Point]:
    catalog = Synthetic(config.dataset)
    return (
        Trainer(catalog, Storage(folder), CPU)
        .train(Evaluation(config, catalog.fingerprint).trial)
        .history
    )


def _outcome(
    config: Config, folder: Path, device: torch.device = CPU
) -> tuple[list[int], list[Point]]:
    catalog = Synthetic(config.dataset)
    trainer = Trainer(catalog, Storage(folder), device)
    evaluation = Evaluation(config, catalog.fingerprint)
    return trainer.evaluate(evaluation).correct, trainer.train(evaluation.trial).history


def _scores(loop: Loop, queries: list[int]) -> Tensor:
    learner, config, views = loop.learner, loop.config, loop.loader.test_views
    images = np.arange(config.ways)[:, None] * IMAGES_A_CLASS + np.arange(config.shots)
    with scoring(learner):
        support = learner.embed(views(images.ravel())).as_support.unflatten(0, (1, *images.shape))
        return learner.score(support, learner.embed(views(np.array(queries))).as_query[None])[0]


def a_seed_decides_the_numbers(config: Config, folder: Path) -> None:
    first = _outcome(config, folder / "first")
    other = _curve(replace(config, seed=config.seed + 1), folder / "first")
    assert _outcome(config, folder / "again") == first, "it differs after another trial"
    assert other != first[1] or not config.steps, "two seeds give the same curve"


def the_best_checkpoint_is_kept(config: Config, folder: Path) -> None:
    update = config.episodes_an_update
    loop = new_loop(replace(_lasting(config, 4), val_every=update), folder)
    scores, snapshots = iter([40, 70, 60, 50]), []

    def validate() -> float:
        snapshots.append(weights_of(loop.learner))
        return next(scores)

    state = loop.run(validate, lambda point: None)
    # With no training there is one validation, before any step.
    best, step = (1, 2 * update) if config.steps else (0, 0)
    assert state.best_step == step
    assert _same(weights_of(loop.learner), snapshots[best]), "the best weights were not restored"
    assert not (config.steps and _same(snapshots[-1], snapshots[1])), "training changes no weight"


def a_step_changes_every_trainable_module(config: Config, folder: Path) -> None:
    loop = new_loop(_lasting(config, 2), folder)
    learner, before = loop.learner, copy.deepcopy(loop.learner)
    # A layer that starts at zero passes a gradient back only from the second step.
    _train(loop, 2)
    fixed = learner.frozen if config.steps else [learner]
    frozen = {id(each) for module in fixed for each in module.modules()}
    trunks = {id(each) for trunk in trunks_in(learner) for each in trunk.modules()}
    for (name, module), old in zip(learner.named_modules(), before.modules(), strict=True):
        # A trunk counts as one, since it may have a head that goes unused.
        whole = isinstance(module, PretrainedTrunk)
        if id(module) in frozen or (whole and not module.unfrozen):
            assert _same(module.state_dict(), old.state_dict()), f"{name} is frozen, and changed"
        elif (whole or id(module) not in trunks) and (
            own := dict(module.named_parameters(recurse=whole))
        ):
            assert not _same(own, dict(old.named_parameters(recurse=whole))), f"{name} is stuck"


def one_image_everywhere_scores_chance(config: Config, folder: Path) -> None:
    loop = new_loop(config, folder)
    episodes = np.zeros((2, config.ways, config.shots + 2), np.int64)
    found = accuracy(loop.learner, loop.loader, episodes, config.shots)
    assert abs(found - 100 / config.ways) < 1e-9, f"{found}%: it reads the order of the queries"


def a_query_scores_the_same_beside_any_others(config: Config, folder: Path) -> None:
    loop = new_loop(config, folder)
    _train(loop)
    first, second = _scores(loop, [12, 13, 42]), _scores(loop, [700, 100, 1500, 12])
    apart = (first[0] - first[2]).abs().max()
    assert apart > 0, "different queries get the same scores"
    moved = (first[0] - second[-1]).abs().max()
    assert config.transductive or moved < 0.05 * apart, "set `transductive = True`"


def evaluating_changes_no_state(config: Config, folder: Path) -> None:
    loop = new_loop(config, folder)
    _train(loop)
    weights, random_state = weights_of(loop.learner), torch.get_rng_state()
    modes = [module.training for module in loop.learner.modules()]
    episodes = fixed_episodes(loop.loader.catalog, "novel", 2, config.ways, config.shots + 2)
    count_correct(loop.learner, loop.loader, episodes, config.shots)
    assert _same(weights_of(loop.learner), weights), "scoring changes weights or statistics"
    assert torch.equal(torch.get_rng_state(), random_state), "scoring draws on the global seed"
    assert [module.training for module in loop.learner.modules()] == modes


def the_saved_model_scores_the_same(config: Config, folder: Path) -> None:
    loop = new_loop(config, folder)
    _train(loop)
    before = _scores(loop, [12, 13, 42])
    save_model(folder / "model.pt", loop.learner, loop.loader.catalog.part_names)
    loop.learner = load_model(folder / "model.pt")
    assert torch.equal(_scores(loop, [12, 13, 42]), before), "some state is not in state_dict()"


def a_step_leaves_no_tensor_on_the_host(config: Config, folder: Path) -> None:
    with stand_in():
        _train(loop := new_loop(config, folder, GPU))
        assert _scores(loop, [12, 13, 42]).device == GPU


def a_whole_trial_runs_on_a_device(config: Config, folder: Path) -> None:
    """Every stage's training, the test, the explanations' scores and their pictures."""
    config = replace(config, train_episodes=2, test_episodes=2, score_explanations="yes")
    with stand_in():
        _, curve = _outcome(config, folder / "device", GPU)
    for point, on_the_cpu in zip(curve, _curve(config, folder / "cpu"), strict=True):
        losses = (each.get("loss", 0) for each in (point, on_the_cpu))
        assert math.isclose(*losses, rel_tol=0.01), f"{point}, and on the CPU {on_the_cpu}"


def a_step_declared_fit_replays_exactly(config: Config, folder: Path) -> None:
    fault = replay_fault(config)
    assert not fault, fault


CHECKS: list[Callable[[Config, Path], None]] = [
    a_seed_decides_the_numbers,
    the_best_checkpoint_is_kept,
    a_step_changes_every_trainable_module,
    one_image_everywhere_scores_chance,
    a_query_scores_the_same_beside_any_others,
    evaluating_changes_no_state,
    the_saved_model_scores_the_same,
    a_step_leaves_no_tensor_on_the_host,
    a_whole_trial_runs_on_a_device,
    a_step_declared_fit_replays_exactly,
]
