"""A model on a user's new photos.

predictor = Predictor("model.pt")
predictor.predict(["a.jpg", "more"])
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainers.common.files import atomic, require_writable
from trainers.common.registry import methods_that
from trainers.common.words import counted, listed, say
from trainers.config import Config
from trainers.data.photos.csv_table import plain
from trainers.data.photos.file_facts import bits_notice, facts_of, shared_bits
from trainers.data.reading import refusal_of
from trainers.device import detection
from trainers.errors import Refusal, Unreadable, unknown
from trainers.fitting.album import album_beside, with_album
from trainers.fitting.encoding import (
    PHOTOS_A_BATCH,
    encode_examples,
    read_marks,
    require_within_limits,
)
from trainers.fitting.fitted import Fitted
from trainers.fitting.progress import shown
from trainers.fitting.unseen import unseen_among
from trainers.methods.frozen import FrozenLearner
from trainers.models import learner_from, naming_the_damage, place, read_model
from trainers.scoring.classifier import Classifier, FrozenClassifier
from trainers.scoring.confusion import Confusion
from trainers.scoring.new_photos import (
    NewPhotos,
    Photo,
    as_files,
    find_images,
    labelled_photos,
    require_classes,
)

UNKNOWN = "unknown"
USUAL_FALSE_REJECTIONS = 0.05
# At least a test episode's, which a transductive model must see together.
QUERIES_TOGETHER = 100
# Models up to this format gave a probability however few their examples were, and still do.
ALWAYS_SURE_UNTIL = 3

Location = str | Path
Photos = Photo | Iterable[Photo]


def _paths(given: Location | Iterable[Location]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | Path) else list(map(Path, given))


def _check_marks(config: Config, given: bool) -> None:
    if config.marks_read == "all" and not given:
        raise Refusal(
            f"{config.method} must be told where every photo's parts are. Give --parts "
            "parts.csv, or use a model that finds them."
        )
    if config.marks_read == "none" and given:
        why = "finds the parts of every photo" if config.needs_parts else "reads no parts"
        raise Refusal(f"This {config.method} model {why}. Leave out --parts.")


class Prediction(NamedTuple):
    image: Path
    label: str
    # NaN for the answer "unknown", and from a model with too few photos to calibrate.
    probability: float


class Answer(NamedTuple):
    """A prediction, with what else the model made of the photo."""

    image: Path
    label: str
    probability: float
    # The likeliest class but `label`.
    runner_up: str
    probabilities: dict[str, float]


class Predictor:
    # For a model on a frozen encoder: as it was loaded, and in each way that was since asked for.
    fitted: Mapping[str | None, Fitted] = MappingProxyType({})
    # The photos of `support`, or of the last call, that could not be read, and why.
    skipped: Mapping[Path, Unreadable] = MappingProxyType({})
    _lost: Mapping[Path, Unreadable] = MappingProxyType({})
    # Where the examples' photos should be, until they have been looked for.
    _album: Path | None = None
    _way: str | None = None
    # The photos that the last `evaluate` scored.
    evaluated: Sequence[Path] = ()
    shows_progress = True

    def __init__(
        self,
        model: Location,
        support: Location | None = None,
        parts: Location | Sequence[Location] = (),
        device: str = "auto",
    ) -> None:
        """`support` holds a folder of examples for each class. `parts` are files of marks."""
        if not Path(model).is_file():
            raise Refusal(f"There is no model file at {model}. `python -m trainers.fit` makes one.")
        self.device, content = detection.choose_device(device), read_model(model)
        self.learner = learner = place(learner_from(content, model), self.device)
        learner.config = config = learner.config.for_new_photos(marked=bool(parts))
        _check_marks(config, given=bool(parts))
        self.examples: list[Path] = []
        if support is not None:
            self._take_examples(Path(support), _paths(parts))
            if self.fitted and content["format"] <= ALWAYS_SURE_UNTIL:
                (fitted,) = self.fitted.values()
                calibration = replace(fitted.calibration, is_sound=True)
                self.fitted = {None: replace(fitted, calibration=calibration)}
        elif isinstance(learner, FrozenLearner) and "examples" in content:
            with naming_the_damage(model):
                self.fitted = {None: Fitted.from_model(learner, content)}
                self._decide_from(None)
            self._album = album_beside(Path(model))
        elif config.classifies:
            self.photos = NewPhotos(learner, self.device, _paths(parts))
            self.classifier = Classifier(learner, self.photos, {})
        else:
            raise Refusal("Give --support DIR, with a folder of a few examples for each class.")
        if self.fitted and (warning := self.fitted[None].calibration.warning):
            say(warning)

    def _take_examples(self, root: Path, listings: list[Path]) -> None:
        learner, folder = self.learner, labelled_photos(root)
        classes = require_classes(folder.classes, root)
        if isinstance(learner, FrozenLearner):
            require_within_limits(classes, root)
            # A model that knows its parts keeps them. Another may yet be asked for parts.
            file = None if learner.part_names else folder.marks
            marks = read_marks(file, root, folder.photos, needed=False)
            examples, self._lost = encode_examples(
                learner, self.device, root, classes, marks, folder.groups
            )
            self.fitted = {None: Fitted.of(learner, examples)}
            self._decide_from(None)
            return
        self.examples = [path for files in classes.values() for path in files]
        bits = shared_bits(facts_of(self.examples))
        if learner.preprocessing.bits is None:
            learner.preprocessing = replace(learner.preprocessing, bits=bits)
            for notice in bits_notice(root, bits):
                say(notice)
        self.photos = NewPhotos(learner, self.device, listings)
        numbers = self.photos.add(self.examples, as_examples=True)
        ends = np.cumsum([len(files) for files in classes.values()])[:-1]
        by_class = dict(zip(classes, np.split(numbers, ends), strict=True))
        self.classifier = Classifier(learner, self.photos, by_class)

    def _has_photos(self) -> bool:
        """Of the examples. They are read only once something needs them."""
        fitted = self.fitted[None]
        if self._album and not fitted.examples.has_copies:
            fitted = replace(fitted, examples=with_album(fitted.examples, self._album))
            self.fitted = {**self.fitted, None: fitted}
        return fitted.examples.has_copies

    @property
    def _no_photos(self) -> str:
        return f"The examples' photos belong in {self._album}, which is absent or not this model's"

    def _decide_from(self, way: str | None) -> None:
        if not self.fitted:
            if way is not None:
                raise Refusal("--decide-from is for a model from `python -m trainers.fit`.")
            return
        self._way = way = None if way == self.fitted[None].learner.config.fitted_as else way
        if way is not None and way not in self.fitted:
            if not self._has_photos():
                raise Refusal(f"{self._no_photos}. Put it there, or fit with --explain {way}.")
            self.fitted = {**self.fitted, way: self.fitted[None].deciding_from(way, self.device)}
        self.classifier = self.fitted[way].classifier(self.device)
        assert isinstance(self.classifier.source, NewPhotos)
        self.learner, self.photos = self.classifier.learner, self.classifier.source

    @property
    def labels(self) -> list[str]:
        return self.classifier.names

    @property
    def known(self) -> dict[str, str]:
        """The labels of a fitted model's examples, by their files' checksums."""
        examples = self.fitted[None].examples if self.fitted else None
        return dict(zip(examples.hashes, examples.labels, strict=True)) if examples else {}

    def _get_ready_to_explain(self, folder: Location) -> None:
        require_writable(Path(folder), "Choose another with --explain.")
        if self.fitted and not self._has_photos():
            say(f"{self._no_photos}, so the pictures show them as grey squares.")
        if not (self.fitted or self.learner.config.explanation_kind):
            able = methods_that(lambda x: bool(x.explains_by) and not x.is_control)
            raise Refusal(
                f"{self.learner.config.method} has no explanations. Leave out --explain, or use a "
                f"model from fit, one trained with patches, or one of {listed(able, 'or')}."
            )

    def threshold(self, rate: float, decide_from: str | None = None) -> float:
        """The familiarity below which a photo is unknown, at that rate of false rejections."""
        self._decide_from(decide_from)
        if not (fitted := self.fitted.get(self._way)):
            raise Refusal("Only a model from `python -m trainers.fit` can answer unknown.")
        if UNKNOWN in map(plain, self.labels):
            raise Refusal(f"A class is named {UNKNOWN}, like the answer. Rename it, and fit again.")
        return fitted.calibration.threshold(rate)

    def _answers(self, images: NDArray[np.int64], threshold: float | None) -> Iterator[Answer]:
        classifier, labels, strange = self.classifier, self.labels, [False] * len(images)
        if threshold is not None and isinstance(classifier, FrozenClassifier):
            embedded = classifier.embed(images)
            logits = classifier.shares(embedded).sum(dim=1)
            strange = (classifier.familiarity(embedded) < threshold).tolist()
        else:
            logits = classifier.logits(images)
        is_sound = not self.fitted or self.fitted[self._way].calibration.is_sound
        chances = (logits.softmax(dim=-1) * (1 if is_sound else math.nan)).tolist()
        ranks = logits.argsort(dim=-1, descending=True, stable=True)[:, :2].tolist()
        for image, row, (best, second), odd in zip(images, chances, ranks, strange, strict=True):
            named = (labels[best], row[best], labels[second])
            label, chance, runner_up = (UNKNOWN, math.nan, labels[best]) if odd else named
            by_label = dict(zip(labels, row, strict=True))
            yield Answer(self.photos.files[image], label, chance, runner_up, by_label)

    def predict(
        self,
        images: Photos,
        explain: Location | None = None,
        unknown: float | None = None,
        decide_from: str | None = None,
    ) -> list[Prediction]:
        """Of files, folders, PIL images and files' bytes. With `explain`, it draws each one there.

        `unknown` is the share of known photos that may be rejected along with the strangers.
        """
        return [Prediction(*x[:3]) for x in self.answers(images, explain, unknown, decide_from)]

    def answers(
        self,
        images: Photos,
        explain: Location | None = None,
        unknown: float | None = None,
        decide_from: str | None = None,
    ) -> Iterator[Answer]:
        """As `predict`, but each as it comes. The pictures are drawn after the last."""
        with as_files(images) as (paths, names):
            for _, answer in self._predict(find_images(paths), explain, unknown, decide_from, {}):
                yield answer._replace(image=names.get(answer.image, answer.image))
        self.skipped = {names.get(path, path): why for path, why in self.skipped.items()}

    def _predict(
        self,
        files: list[Path],
        explain: Location | None,
        unknown: float | None,
        decide_from: str | None,
        truths: dict[Path, str],
    ) -> Iterator[tuple[int, Answer]]:
        """With the photos' numbers."""
        if explain is not None:
            self._get_ready_to_explain(explain)
        self._decide_from(decide_from)
        threshold = None if unknown is None else self.threshold(unknown, decide_from)
        if unknown is not None:
            share = f"{100 * unknown:g}%"
            say(f"About {share} of the photos of known classes will be called {UNKNOWN} too.")
        self.skipped = skipped = dict(self._lost)
        predictions: dict[int, Prediction] = {}
        size = QUERIES_TOGETHER if self.learner.config.transductive else PHOTOS_A_BATCH
        batches = self.photos.readable(self.photos.add(files), size, skipped)
        count = math.ceil(len(files) / size)
        for batch in shown("Predicting", batches, count) if self.shows_progress else batches:
            for image, answer in zip(batch.tolist(), self._answers(batch, threshold), strict=True):
                predictions[image] = Prediction(*answer[:3])
                yield image, answer
        if not predictions:
            raise refusal_of(skipped.values())
        if explain is not None:
            self._draw(predictions, Path(explain), truths)

    def evaluate(
        self, folder: Location, explain: Location | None = None, decide_from: str | None = None
    ) -> tuple[list[Prediction], Confusion]:
        """Of labelled photos. The confusion leaves out those with a twin among the examples."""
        truths: dict[Path, str] = {}
        spelled = {plain(label): label for label in self.labels}
        for label, files in labelled_photos(Path(folder)).classes.items():
            if files and plain(label) not in spelled:
                raise Refusal(f"{folder}: {unknown('class', label, self.labels)}")
            truths |= {x: label if label in self.labels else spelled[plain(label)] for x in files}
        if self.fitted and not self._has_photos():
            say(f"{self._no_photos}, so only their exact copies can be left out.")
        found = self._predict(list(truths), explain, None, decide_from, truths)
        answers = {image: Prediction(*answer[:3]) for image, answer in found}
        hashes = [each.sha256 for each in facts_of(self.examples)]
        hashes += self.fitted[None].examples.hashes if self.fitted else []
        labels = [truths[each.image] for each in answers.values()]
        new = unseen_among(self.classifier, hashes, np.array(list(answers)), labels)
        if not new.files:
            raise Refusal(f"Every photo of {folder} has a twin among the examples. Give others.")
        if seen := [each.image for each in answers.values() if each.image not in new.files]:
            count = counted(len(seen), "photo")
            say(f"The scores leave out {count} with a twin among the examples, such as {seen[0]}.")
        self.evaluated = [each.image for each in answers.values() if each.image in new.files]
        counts = Counter(
            (truths[x.image], x.label) for x in answers.values() if x.image in new.files
        )
        return list(answers.values()), Confusion(self.labels, counts, new.group_sizes)

    def _draw(self, answers: dict[int, Prediction], folder: Path, truths: dict[Path, str]) -> None:
        # Late, as matplotlib is slow to import.
        from trainers.common.drawing import is_drawn
        from trainers.explain.pictures import draw

        # By its row too, as two folders may each have a 1.jpg.
        paths = {
            image: folder / f"{row:0{len(str(len(answers)))}}-{each.image.stem[:50]}.png"
            for row, (image, each) in enumerate(answers.items(), start=1)
            if each.label in self.labels
        }
        if taken := next((x for x in paths.values() if x.exists() and not is_drawn(x)), None):
            raise Refusal(f"{taken} exists, and is no explanation. Choose another with --explain.")
        for image, path in shown("Drawing", paths.items()):
            file, label, probability = answers[image]
            picture = draw(self.classifier, image, (label, probability), truths.get(file))
            try:
                with atomic(path) as draft:
                    draft.write_bytes(picture)
            except OSError as error:
                raise Refusal(
                    f"Cannot write {path}: {error.strerror}. Make room, or leave out --explain."
                ) from error
