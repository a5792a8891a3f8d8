"""`python -m benchmarks.found_parts DIR`: how well a few marked photos find the others' parts."""

from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.own_photos import CPU, DRAWS, spread
from trainers.backbones.timm_models import makers_options
from trainers.common.commands import run_command
from trainers.config.encoder import DEFAULT_ENCODER
from trainers.data.datasets import open_dataset
from trainers.data.loader import Loader
from trainers.explain.kinds import PCK_RADIUS
from trainers.fitting.fitted import frozen_learner
from trainers.methods import make_config
from trainers.methods.matched_parts.learner import MatchedParts
from trainers.scoring.accuracy import in_batches


@torch.no_grad()
def found_parts(root: Path) -> None:
    catalog, rng = open_dataset(str(root), root), np.random.default_rng(0)
    config = make_config({"method": "matched_parts"} | makers_options(DEFAULT_ENCODER))
    learner, loader = frozen_learner(config, catalog.part_names), Loader(catalog, config, CPU)
    assert isinstance(learner, MatchedParts)
    learner.trunk.fetch()
    # Once for all the draws, which change only the templates.
    batches = map(loader.test_views, in_batches(np.arange(catalog.size)))
    tokens = torch.cat([F.normalize(learner.tokens.look(x.images).tokens, dim=-1) for x in batches])
    truth = torch.from_numpy(loader.data.parts.copy())
    visible = ~truth[..., 0].isnan()
    usual = ((truth.nanmean(dim=0) - truth).norm(dim=-1) <= PCK_RADIUS)[visible]
    print(f"Always the mean place: {100 * usual.float().mean():.1f}")
    for count in (1, 3, 5):
        scores = []
        for _ in range(DRAWS):
            views = loader.test_views(marked := rng.choice(catalog.size, count, replace=False))
            learner.learn_parts({learner.config.marked_photos: views}.__getitem__)
            hits = (learner.centres(learner.match(tokens)) - truth).norm(dim=-1) <= PCK_RADIUS
            others = visible.index_fill(0, torch.from_numpy(marked), False)
            scores.append(100 * float(hits[others].float().mean()))
        share = np.mean(np.array(scores) >= 90)
        print(f"{count} marked: {spread(scores)}; least {min(scores):.1f}; {share:.0%} reach 90")


if __name__ == "__main__":
    run_command(found_parts)
