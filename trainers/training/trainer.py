"""Training a trial and scoring an evaluation, each only if the storage does not hold it yet."""

import platform
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import torch

from trainers.backbones.initial_weights import start_from
from trainers.backbones.trunks import trunks_in
from trainers.common.commits import Commit
from trainers.common.formats import VERSION
from trainers.config import Config
from trainers.data.catalog import Catalog
from trainers.data.episodes import episodes_of, in_turns
from trainers.data.loader import Loader
from trainers.data.views import Views
from trainers.device import detection
from trainers.device.determinism import deterministic
from trainers.device.transfer import send
from trainers.errors import Refusal
from trainers.methods import build_learner
from trainers.methods.base import Learner
from trainers.models import load_model, model_bytes, place
from trainers.scoring.accuracy import (
    accuracy,
    classify_correct,
    embed_all,
    in_batches,
    scoring,
    take_test,
)
from trainers.storage.identity import Evaluation, Trial
from trainers.storage.records import EvaluationRecord, Point, TrainingRecord
from trainers.storage.trial_folders import Storage
from trainers.training.loop import Loop
from trainers.training.out_of_memory import advice_on_memory

# Of which a method that does not train takes statistics.
MOST_BASE_IMAGES = 40_000


def _unwatched(config: Config) -> AbstractContextManager[object]:
    raise Refusal("timed=yes is for sweeps, which can keep other trials off the machine.")


def _validator(learner: Learner[Any], loader: Loader) -> Callable[[], float]:
    config = learner.config
    if config.classifies:
        return lambda: 100 * statistics.fmean(classify_correct(learner, loader, "validation"))
    episodes = episodes_of(loader.catalog, "validation", config)
    return lambda: accuracy(learner, loader, episodes, config.val_shots or config.shots)


def _base_views(loader: Loader) -> Iterator[Views]:
    classes = [np.array(each.images) for each in loader.catalog.split("base")]
    yield from map(loader.test_views, in_batches(in_turns(classes, 0)[:MOST_BASE_IMAGES]))


def _learn_without_training(learner: Learner[Any], loader: Loader) -> None:
    config = learner.config
    with scoring(learner):
        learner.learn_base(_base_views(loader))
        if config.needs_parts:
            marked = in_turns(loader.catalog.marked_classes(config), config.seed)
            learner.learn_parts(lambda count: loader.test_views(marked[:count]))
        if config.classifies:
            images, labels = loader.labelled("base")
            embedded = embed_all(learner, loader, images).as_support
            learner.learn_classes(embedded, send(labels, loader.device))


def _counts(learner: Learner[Any]) -> dict[str, int]:
    weights = list(learner.parameters())
    trained = [each for each in weights if each.requires_grad and learner.config.steps]
    return {
        "parameters": sum(each.numel() for each in weights),
        "trained_parameters": sum(each.numel() for each in trained),
    }


@cache
def library_versions(pretrained: bool, device: str) -> dict[str, str]:
    found = {"code": VERSION, "python": platform.python_version(), "torch": str(torch.__version__)}
    for library in ("numpy", "pillow", "torchvision", *["timm"] * pretrained):
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    if device == "cuda" and torch.version.cuda:
        found |= {"cuda": torch.version.cuda, "cudnn": str(torch.backends.cudnn.version())}
    return found


@dataclass(frozen=True)
class Trainer:
    catalog: Catalog
    storage: Storage
    device: torch.device
    report: Callable[[Trial, Point], None] = lambda trial, point: None
    # Wraps the work of a timed trial, and raises if it did not have the hardware to itself.
    alone: Callable[[Config], AbstractContextManager[object]] = _unwatched
    # For evaluations with a test_dataset.
    test_catalog: Catalog | None = None
    # Of the user's own repository.
    commit: Commit | None = None
    # Is told of each trial that does train, as it starts.
    begin: Callable[[Trial], None] = lambda trial: None
    # Wraps all that runs a method's code.
    attending: Callable[[Trial], AbstractContextManager[object]] = nullcontext
    # Whether a method's code must run for every step and every image, so that a breakpoint is met.
    debugging: bool = False

    def train(self, trial: Trial) -> TrainingRecord:
        if record := self.storage.training(trial):
            return record
        for earlier in trial.builds_on:
            self.train(earlier)
        with self.storage.lock(trial):
            # Whoever held the lock may have finished it.
            return self.storage.training(trial) or self._train(trial)

    def _watching(self, config: Config) -> AbstractContextManager[object]:
        return self.alone(config) if config.timed == "yes" else nullcontext()

    @contextmanager
    def _at_work(self, trial: Trial, scored_as: Config | None = None) -> Iterator[None]:
        advice = advice_on_memory(scored_as or trial.config, self.device)
        with advice, deterministic(self.device), self.attending(trial):
            yield

    def _train(self, trial: Trial) -> TrainingRecord:
        self.begin(trial)
        with self._at_work(trial):
            record, learner = self._learn(trial)
            model = model_bytes(learner, self.catalog.part_names, self.commit)
        self.storage.finish_training(trial, record, model)
        return record

    def _learn(self, trial: Trial) -> tuple[TrainingRecord, Learner[Any]]:
        config, catalog = trial.config, self.catalog
        if config.awaits_epoch_images:
            raise ValueError("a length in epochs needs the data: make it with Evaluation.on")
        torch.manual_seed(config.seed)
        learner = build_learner(config, len(catalog.part_names), catalog.training_classes(config))
        for trunk in trunks_in(learner):
            trunk.fetch()
        if init := config.init:
            start_from(init, learner.backbone_copies())
        if trial.parent:
            learner.inherit(self._model(trial.parent))
        loader = Loader(catalog, config, self.device)
        learner.preprocessing, learner.part_names = loader.preprocessing, catalog.part_names
        checkpoint = self.storage.checkpoint(trial)
        loop = Loop(self._placed(learner), loader, checkpoint, self.storage.files, self.debugging)
        if trial.teacher:
            loop.learn_from(self._model(trial.teacher, trial.teacher.config))

        def report(point: Point) -> None:
            # So that a trial which never ends has its cost on record too.
            self.report(trial, point | {"train_seconds": loop.state.seconds})

        with self._watching(config):
            started = time.monotonic()
            if not config.trains:
                _learn_without_training(learner, loader)
            before_the_loop = 0 if config.trains else time.monotonic() - started
            state = loop.run(_validator(learner, loader), report)
        record = TrainingRecord(
            trial_id=trial.id,
            best_step=state.best_step,
            val_accuracy=state.best_accuracy,
            seconds=before_the_loop + state.seconds,
            resumed=state.resumed,
            hardware=detection.describe(self.device),
            versions=library_versions(config.pretrained, self.device.type),
            history=state.history,
            counts=_counts(learner),
            commit=asdict(self.commit) if self.commit else {},
            step_mode=loop.step_mode if config.steps else "",
            nondeterministic=loop.nondeterministic,
        )
        return record, learner

    def _placed(self, learner: Learner[Any]) -> Learner[Any]:
        if self.debugging:
            # Nor can a value that is changed in a debugger then reach the cache of features.
            vars(learner)["embedding_key"] = lambda: None
        return place(learner, self.device)

    def _model(self, trial: Trial, config: Config | None = None) -> Learner[Any]:
        return load_model(self.storage.model(trial), config, self.storage.files)

    def _load(self, evaluation: Evaluation, catalog: Catalog) -> tuple[Learner[Any], Loader]:
        config = evaluation.config
        learner = self._model(evaluation.trial, config)
        foreign = config.needs_parts and catalog.part_names != self.catalog.part_names
        loader = Loader(catalog, config, self.device, learner.part_count if foreign else 0)
        return self._placed(learner), loader

    def _tested_on(self, evaluation: Evaluation) -> Catalog:
        if not evaluation.config.crosses_domains:
            return self.catalog
        if not self.test_catalog or self.test_catalog.fingerprint != evaluation.test_fingerprint:
            raise ValueError(f"test_catalog must be that of {evaluation.config.test_dataset}")
        return self.test_catalog

    def validate(self, evaluation: Evaluation) -> float:
        """The kept checkpoint's validation accuracy, scored this evaluation's way."""
        record = self.train(evaluation.trial)
        if evaluation.validates_as_trained:
            return record.val_accuracy
        with self._at_work(evaluation.trial, evaluation.config):
            return _validator(*self._load(evaluation, self.catalog))()

    def evaluate(self, evaluation: Evaluation) -> EvaluationRecord:
        """The only place where novel classes, or classification's test images, are read."""
        stages = [self.train(trial) for trial in evaluation.trial.chain]
        if record := self.storage.evaluation(evaluation):
            return record
        val_accuracy = self.validate(evaluation)
        with self.storage.lock(evaluation.trial):
            found = self.storage.evaluation(evaluation)
            return found or self._evaluate(evaluation, stages, val_accuracy)

    def _explain(
        self, evaluation: Evaluation, learner: Learner[Any], loader: Loader
    ) -> tuple[dict[str, list[float]], list[str]]:
        """Its explanations' scores, and the names of their pictures."""
        config = evaluation.config
        if not config.explanation_kind:
            return {}, []
        # Late, as matplotlib is slow to import and most methods draw nothing.
        from trainers.explain.gallery import gallery
        from trainers.explain.scores import explanation_scores

        scored = config.score_explanations == "yes" and "score_explanations" not in config.unread()
        scores = explanation_scores(learner, loader) if scored else {}
        drawn = gallery(learner, loader).items()
        return scores, [self.storage.keep_picture(evaluation, name, png) for name, png in drawn]

    def _evaluate(
        self, evaluation: Evaluation, stages: list[TrainingRecord], val_accuracy: float
    ) -> EvaluationRecord:
        config = evaluation.config
        with self._at_work(evaluation.trial, config):
            learner, loader = self._load(evaluation, self._tested_on(evaluation))
            with self._watching(config):
                started = time.monotonic()
                correct, by_class = take_test(learner, loader)
                test_seconds = time.monotonic() - started
            scores, pictures = self._explain(evaluation, learner, loader)
        used = [stages[-1].hardware]
        if config.timed == "yes":
            used = [*(stage.hardware for stage in stages), detection.describe(self.device)]
        record = EvaluationRecord(
            evaluation_id=evaluation.id,
            trial_id=evaluation.trial.id,
            options=config.recorded() | {"device": self.device.type},
            best_step=stages[-1].best_step,
            val_accuracy=val_accuracy,
            stage_seconds=[stage.seconds for stage in stages],
            test_seconds=test_seconds,
            hardware=" then ".join(dict.fromkeys(used)),
            queries_an_episode=1 if config.classifies else config.tested_ways * config.test_queries,
            correct=correct,
            scores=scores,
            pictures=pictures,
            by_class=by_class,
        )
        self.storage.finish_evaluation(evaluation, record)
        return record
