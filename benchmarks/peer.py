"""EasyFSL's ProtoNet on our images, which it is handed decoded and in memory.

It ships no Conv-4, so the plain contender has the usual one. The tuned contender also has each of
our speed-ups that is a change of a line or two.
"""

import os
from functools import partial
from typing import Any
from unittest import mock

import torch
from easyfsl.datasets import FeaturesDataset
from easyfsl.datasets.default_configs import default_transform
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from easyfsl.utils import evaluate, predict_embeddings
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset, Sampler

from benchmarks.timing import Contender, Setting, Work
from trainers.backbones.base import casting
from trainers.data.catalog import Split
from trainers.data.decoded import decoded
from trainers.data.labelled import whole_classes
from trainers.scoring.batches import IMAGES_A_BATCH

# Its episodes all cost the same, and 600 take a CPU many minutes.
TIMED_EPISODES = 3


class InMemory(Dataset[tuple[Tensor, int]]):
    def __init__(self, setting: Setting, split: Split) -> None:
        catalog, size = setting.catalog, setting.config().image_size
        images, labels = whole_classes(catalog.split(split))
        self.images = [Image.fromarray(each) for each in decoded(catalog, size).pixels[images]]
        self.labels: list[int] = labels.tolist()
        self.transform = default_transform(size, training=split == "base")

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(self.images[index]), self.labels[index]

    def __len__(self) -> int:
        return len(self.labels)

    def get_labels(self) -> list[int]:
        return self.labels


def _conv4(setting: Setting, tuned: bool) -> nn.Module:
    width = setting.config().width
    layers: list[nn.Module] = []
    for inputs in (3, width, width, width):
        layers += [nn.Conv2d(inputs, width, 3, padding=1, bias=not tuned), nn.BatchNorm2d(width)]
        relu, pool = nn.ReLU(inplace=True), nn.MaxPool2d(2)
        layers += [pool, relu] if tuned else [relu, pool]
    network: Any = nn.Sequential(*layers, nn.Flatten()).to(setting.device)
    if tuned:
        network.to(memory_format=torch.channels_last)
    conv4: nn.Module = network
    return conv4


def _feeding(setting: Setting) -> dict[str, Any]:
    """On a CPU it has one core, as we do. To feed a GPU it may have them all."""
    if setting.device.type == "cpu":
        return {}
    workers = min(16, os.cpu_count() or 1)
    return {"num_workers": workers, "persistent_workers": True, "pin_memory": True}


def _episodes(data: Any, setting: Setting, count: int, **feeding: Any) -> DataLoader[Any]:
    config = setting.config()
    # EasyFSL 1.5.0 passes an argument that PyTorch's Sampler no longer takes.
    with mock.patch.object(Sampler, "__init__", return_value=None):
        sampler = TaskSampler(data, config.ways, config.shots, config.queries, count)
    return DataLoader(
        data, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn, **feeding
    )


def _step(setting: Setting, tuned: bool, bfloat16: bool) -> Work:
    model, device = PrototypicalNetworks(_conv4(setting, tuned)).train(), setting.device
    optimiser = torch.optim.Adam(model.parameters(), setting.config().lr)
    episodes = iter(_episodes(InMemory(setting, "base"), setting, 10**9, **_feeding(setting)))

    def step() -> None:
        support, known, queries, asked = (
            each.to(device, non_blocking=True) for each in next(episodes)[:4]
        )
        optimiser.zero_grad()
        with casting(support, bfloat16):
            model.process_support_set(support, known)
            loss = F.cross_entropy(model(queries), asked)
        loss.backward()
        optimiser.step()

    return step


def step(tuned: bool, bfloat16: bool = False) -> Contender:
    return Contender(partial(_step, tuned=tuned, bfloat16=bfloat16), keeps_memory=tuned)


def _episode_loop(setting: Setting, tuned: bool, count: int) -> Work:
    model = PrototypicalNetworks(_conv4(setting, tuned))
    episodes = _episodes(InMemory(setting, "novel"), setting, count, **_feeding(setting))
    return lambda: evaluate(model, episodes, str(setting.device), use_tqdm=False)


def episode_loop(setting: Setting, tuned: bool) -> Contender:
    whole = setting.config().test_episodes
    count = min(whole, TIMED_EPISODES * (1 if setting.device.type == "cpu" else 20))
    return Contender(partial(_episode_loop, tuned=tuned, count=count), tuned, whole / count)


def _precomputed(setting: Setting, tuned: bool) -> Work:
    conv4, device = _conv4(setting, tuned).eval(), str(setting.device)
    images = DataLoader(InMemory(setting, "novel"), IMAGES_A_BATCH, **_feeding(setting))

    def test() -> None:
        with mock.patch("easyfsl.utils.tqdm", lambda batches, **_: batches):
            features = FeaturesDataset.from_dataframe(predict_embeddings(images, conv4, device))
        episodes = _episodes(features, setting, setting.config().test_episodes)
        evaluate(PrototypicalNetworks(nn.Identity()), episodes, device, use_tqdm=False)

    return test


def precomputed(tuned: bool) -> Contender:
    return Contender(partial(_precomputed, tuned=tuned), keeps_memory=tuned)
