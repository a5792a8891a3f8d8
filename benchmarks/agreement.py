"""`python -m benchmarks.agreement MODEL`: a model's predictions against those of EasyFSL.

Both get the same features and the same weights.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
import typer
from easyfsl.methods import FEAT, TIM, FewShotClassifier, PrototypicalNetworks, SimpleShot
from easyfsl.modules import MultiHeadAttention

from trainers.common.commands import DataFlag, run_command
from trainers.data.datasets import DEFAULT_FOLDER, open_dataset
from trainers.data.episodes import episodes_of
from trainers.data.loader import Loader
from trainers.errors import Refusal
from trainers.methods.base import Learner
from trainers.models import load_model
from trainers.options import split_pairs
from trainers.scoring.accuracy import embed_all, scoring


def _simpleshot(learner: Any) -> FewShotClassifier:
    # EasyFSL's SimpleShot takes cosines. The paper's distances are its ProtoNet's.
    kind = SimpleShot if learner.config.metric == "cosine" else PrototypicalNetworks
    return kind(feature_centering=learner.base_mean, feature_normalization=2)


def _feat(learner: Any) -> FewShotClassifier:
    ours, width = learner.attention, learner.attention.key.out_features
    theirs = MultiHeadAttention(1, learner.feature_count, width, width)
    names = {"w_qs": "query", "w_ks": "key", "w_vs": "value", "fc": "output", "layer_norm": "norm"}
    for name, own in names.items():
        theirs.get_submodule(name).load_state_dict(ours.get_submodule(own).state_dict())
    return FEAT(attention_module=theirs.eval())


def _tim(learner: Any) -> FewShotClassifier:
    config = learner.config
    if config.metric != "cosine":
        raise Refusal("EasyFSL's TIM takes cosines. Add metric=cosine.")
    return TIM(
        fine_tuning_steps=config.adapt_steps,
        fine_tuning_lr=config.adapt_lr,
        cross_entropy_weight=config.support_weight,
        conditional_entropy_weight=config.confidence_weight,
        temperature=config.sharpness,
        feature_normalization=2,
    )


PEERS: dict[str, Callable[[Any], FewShotClassifier]] = {
    "protonet": lambda learner: PrototypicalNetworks(),
    "simpleshot": _simpleshot,
    "feat": _feat,
    "tim": _tim,
}


def predictions(learner: Learner[Any], loader: Loader) -> tuple[torch.Tensor, torch.Tensor]:
    """Ours and EasyFSL's for every query of the test, as [episodes, queries]."""
    config = learner.config
    if config.method not in PEERS:
        raise Refusal(f"EasyFSL is compared for {', '.join(PEERS)}, not for {config.method}.")
    peer, shots = PEERS[config.method](learner), config.tested_shots
    episodes = episodes_of(loader.catalog, "novel", config)
    images, rows = np.unique(episodes, return_inverse=True)
    labels = torch.arange(config.tested_ways).repeat_interleave(shots)
    ours, theirs = [], []
    with scoring(learner):
        features = embed_all(learner, loader, images).as_query
        for episode in torch.from_numpy(rows.reshape(episodes.shape)):
            support = features[episode[:, :shots]]
            queries = features[episode[:, shots:].flatten()]
            ours.append(learner.score(support[None], queries[None])[0].argmax(dim=-1))
            peer.process_support_set(support.flatten(0, 1), labels)
            theirs.append(peer(queries).argmax(dim=-1))
    return torch.stack(ours), torch.stack(theirs)


def main(
    model: Path,
    scoring_options: Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")] = None,
    data: DataFlag = None,
) -> None:
    changes: dict[str, Any] = split_pairs(scoring_options or ())
    learner = load_model(model, replace(load_model(model).config, **changes))
    catalog = open_dataset(learner.config.dataset, (data or DEFAULT_FOLDER).absolute())
    ours, theirs = predictions(learner, Loader(catalog, learner.config, torch.device("cpu")))
    print(f"{int((ours == theirs).sum()):,} of {ours.numel():,} predictions agree.")


if __name__ == "__main__":
    run_command(main)
