"""Embedding images. What a frozen encoder has made of the same pixels comes from the cache."""

import hashlib
import io
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from trainers.common import registry
from trainers.common.cache import Entry, cache_root, trim
from trainers.common.digests import digest
from trainers.common.files import is_writable
from trainers.data.views import Views
from trainers.methods.base import Embeddings, Learner


class Embedder:
    """A context manager, for as long as the learner does not change."""

    def __init__(self, learner: Learner[Any]) -> None:
        self.learner, config = learner, learner.config
        # Images that were not in the cache.
        self.encoded = 0
        self.key = ""
        # A plugin's key may only name its encoder, which fine-tuning would make untrue.
        may_keep = not config.unfreezes and is_writable(cache_root())
        if may_keep and (own := learner.embedding_key()) is not None:
            source = registry.digests_of(config.added)
            method = [config.method, config.revision, source, config.backbone, config.precision]
            self.key = digest([own, method, torch.__version__])

    def __enter__(self) -> "Embedder":
        return self

    def __exit__(self, *raised: object) -> None:
        if self.key and self.encoded:
            trim()

    def __call__(self, views: Views) -> Embeddings:
        if not self.key:
            embeddings = self.learner.embed(views)
            self.encoded += len(views.images)
            return embeddings
        device, entries = views.images.device, []
        for pixels in views.images.cpu().numpy():
            content = hashlib.sha256(f"{self.key} {device.type}".encode() + pixels.tobytes())
            entries.append(Entry("features", content.hexdigest()[:32]))
        stored = [entry.read() for entry in entries]
        if new := [row for row, found in enumerate(stored) if found is None]:
            fresh = Views(views.images[new], views.parts[new], views.visible[new])
            for row, made in zip(new, self.learner.embed(fresh).as_query.cpu(), strict=True):
                np.save(buffer := io.BytesIO(), made.numpy())
                stored[row] = buffer.getvalue()
                # A full cache costs only time.
                with suppress(OSError):
                    entries[row].write(buffer.getvalue())
            self.encoded += len(new)
        rows = np.stack([np.load(io.BytesIO(each)) for each in stored if each])
        embedded = torch.from_numpy(rows).to(device)
        return Embeddings(embedded, embedded)
