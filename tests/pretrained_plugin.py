"""A plugin whose methods and backbones have to do with pretrained weights."""

from dataclasses import dataclass

import timm
import torch
from torch import nn

from trainers.backbones.base import Backbone
from trainers.backbones.conv4 import Conv4
from trainers.config import Config
from trainers.methods.base import EncoderLearner
from trainers.methods.protonet.learner import ProtoNet
from trainers.options import option

RESNET = "test_resnet.r160_in1k"


@dataclass(frozen=True, kw_only=True)
class MetricConfig(Config):
    method = "metric"
    revision = 1
    takes_pretrained = True

    learns_metric: bool = option(True, "whether it has weights of its own")
    meddles: str = option("", "what it does to the encoder")


class Metric(EncoderLearner):
    def __init__(self, config, part_count):
        super().__init__(config, part_count)
        size = self.feature_count
        self.metric = nn.Linear(size, size, bias=False) if config.learns_metric else nn.Identity()
        if config.meddles in ("thaws", "freezes"):
            self.encoder.requires_grad_(config.meddles == "thaws")
        if config.meddles == "borrows":
            self.teacher = timm.create_model(RESNET, pretrained=True)

    def losses(self, episode):
        if self.config.meddles == "thaws late":
            self.encoder.requires_grad_(True)
        return super().losses(episode)

    def embedding_key(self):
        return self.config.backbone if self.config.meddles == "caches" else None

    def score(self, support, queries):
        apart = self.metric(queries[:, :, None] - support.mean(dim=2)[:, None])
        return -apart.square().mean(dim=-1)


@dataclass(frozen=True, kw_only=True)
class ProjectedConfig(Config):
    method = "projected"
    revision = 1


class Projected(ProtoNet):
    def __init__(self, config, part_count):
        super().__init__(config, part_count)
        self.encoder.append(nn.Linear(self.feature_count(), 8, bias=False))


class Silent(Backbone):
    channels = 96

    def trunk(self):
        return timm.create_model(RESNET, pretrained=True, num_classes=0, global_pool="")

    def map_head(self):
        return nn.Identity()

    def vector_head(self):
        return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())


class Declared(Silent):
    pretrained = True


class Layered(Conv4):
    pretrained = True


class FixedSeed(Conv4):
    pretrained = False

    def trunk(self):
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            return super().trunk()


class Plain(Conv4):
    pass


METHODS = {MetricConfig: Metric, ProjectedConfig: Projected}
BACKBONES = {each.__name__.lower(): each for each in (Silent, Declared, Layered, FixedSeed, Plain)}
