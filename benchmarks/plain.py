"""ProtoNet in plain PyTorch, with one episode that stays on the device, and no augmentation."""

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.timing import Contender, Setting, Work


def _step(setting: Setting) -> Work:
    config, device = setting.config(), setting.device
    width, side, layers = config.width, config.image_size, list[nn.Module]()
    for inputs in (3, width, width, width):
        layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    encoder = nn.Sequential(*layers, nn.Flatten()).to(device)
    optimiser = torch.optim.Adam(encoder.parameters(), config.lr)
    images = torch.randn(config.images_a_batch, 3, side, side, device=device)
    labels = torch.arange(config.ways, device=device).repeat_interleave(config.queries)

    def step() -> None:
        features = encoder(images).unflatten(0, (config.ways, -1))
        support, queries = features[:, : config.shots], features[:, config.shots :].flatten(0, 1)
        optimiser.zero_grad()
        F.cross_entropy(-torch.cdist(queries, support.mean(dim=1)).square(), labels).backward()
        optimiser.step()

    return step


STEP = Contender(_step, keeps_memory=False)
