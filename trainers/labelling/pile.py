"""A folder of photos that are being labelled."""

import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from trainers.common.words import counted, say
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.data.photos.file_facts import bits_notice
from trainers.data.photos.images import colour_facts, read_square, shown_size
from trainers.data.photos.labelled_folder import may_hold_labels
from trainers.data.reading import refusal_of, try_each
from trainers.device.detection import choose_device
from trainers.errors import Refusal, Unreadable
from trainers.fitting.encoding import encoded_batches, require_within_limits
from trainers.fitting.fitted import config_on, frozen_learner
from trainers.labelling.guesses import Features, Guesses
from trainers.labelling.labels_file import UNWRITABLE, LabelsFile
from trainers.models import place
from trainers.scoring.new_photos import NewPhotos, find_images

NO_PARTS = np.empty((0, 2), np.float32)


def _can_be_listed(name: Path) -> bool:
    """Whether a UTF-8 file can name it so that it is found again."""
    return not UNWRITABLE.search(name.as_posix()) and "\\" not in name.as_posix()


class Pile:
    def __init__(self, root: Path, encoder: str, weights: Path | None, device: str) -> None:
        """Refuses whatever it can before the long work, which is `encode`."""
        if not root.is_dir():
            raise Refusal(f"There is no folder at {root}.")
        found = find_images([root])
        require_within_limits({"": found}, root)
        self.root, self.photos = root, [x for x in found if _can_be_listed(x.relative_to(root))]
        if odd := sorted(set(found) - set(self.photos)):
            count = counted(len(odd), "photo")
            say(f"Warning: {count} left out, such as {str(odd[0])!a}. Give each a plainer name.")
        if not self.photos:
            raise Refusal(f"{root} has no photo that labels.csv could name.")
        (file := LabelsFile(root, self.photos)).read()
        for other in (x for x in sorted(root.iterdir()) if may_hold_labels(x) and x != file.path):
            say(f"Warning: no labels are read from {other}, and fit will prefer {file.path.name}.")
        self.device, self.learner = choose_device(device), frozen_learner(config_on(encoder), ())
        self.learner.trunk.fetch(weights)
        self._guesses: Guesses | None = None

    def encode(self, progress: Callable[[int], object] = lambda done: None) -> None:
        """Leaves out the photos that cannot be read."""
        learner, facts = place(self.learner, self.device), try_each(colour_facts, self.photos)
        bits = max((x[0] or 0 for x in facts if not isinstance(x, Unreadable)), default=0) or None
        self.learner.preprocessing = replace(learner.preprocessing, bits=bits)
        for notice in bits_notice(self.root, bits):
            say(notice)
        source, skipped = NewPhotos(learner, self.device, []), dict[Path, Unreadable]()
        read, embedded = list[int](), torch.empty(0)
        for batch, made in encoded_batches(learner, source, source.add(self.photos), skipped):
            embedded = embedded if read else torch.empty(len(self.photos), *made.shape[1:])
            embedded[batch] = made
            read += batch.tolist()
            progress(len(read) + len(skipped))
        if not read:
            raise refusal_of(skipped.values())
        self.photos = [self.photos[each] for each in read]
        self.features = Features(self.learner, embedded[read])
        self.labels = LabelsFile(self.root, self.photos)

    def guesses(self) -> Guesses:
        """Of the labels that the file has now."""
        labels = self.labels.read()
        if not (self._guesses and self._guesses.labels is labels):
            self._guesses = Guesses(self.features, labels)
        return self._guesses

    def preview(self, photo: int, side: int) -> bytes:
        """A JPEG, which a browser shows whatever the photo's own format."""
        path, how = self.photos[photo], replace(self.learner.preprocessing, side=side, size=side)
        size = np.array(shown_size(path))
        width, height = (size * min(1, side / size.max())).round().clip(min=1).astype(int)
        square = Image.fromarray(read_square(path, NO_PARTS, how)[0])
        square.resize((width, height)).save(buffer := io.BytesIO(), "JPEG", quality=88)
        return buffer.getvalue()


def photos_to_label(
    photos: str | Path,
    count: int = 12,
    *,
    encoder: str = DEFAULT_ENCODER,
    weights: str | Path | None = None,
    device: str = "auto",
) -> list[Path]:
    """Those that `label` would ask about next, given the folder's labels.csv. It writes nothing."""
    pile = Pile(Path(photos), encoder, Path(weights) if weights else None, device)
    pile.encode()
    return [pile.photos[each.photo] for each in pile.guesses().questions(count)]
