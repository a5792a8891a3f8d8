"""Every method passes the contract suite, on each backbone."""

from dataclasses import replace

import pytest
import torch

from tests.helpers import tiny, write_mini_imagenet
from tests.trials import TRAINED, VARIANTS, evaluate
from trainers import contract
from trainers.data.benchmarks.synthetic import IMAGES_A_CLASS
from trainers.data.datasets import open_dataset
from trainers.data.episodes import fixed_episodes
from trainers.device import detection
from trainers.scoring.accuracy import accuracy

# test_replay.py has the other.
CHECKS = [x for x in contract.CHECKS if x is not contract.a_step_declared_fit_replays_exactly]
ONE_OF_A_KIND = ("protonet", "relationnet", "fewxat", "comet", "joint-locator")
LONGEST = (contract.a_seed_decides_the_numbers, contract.a_whole_trial_runs_on_a_device)
CASES = [
    *((name, "conv4", size) for size in (32, 84) for name in VARIANTS),
    *((name, "resnet10", 48) for name in VARIANTS),
    *((name, "resnet50", 32) for name in ("protonet", "fewxat", "comet")),
    *((x, net, 32) for net in ("resnet12", "wrn28_10") for x in ("protonet", "fewxat", "frn")),
]


def spread(cases):
    """Every check of each method on the first backbone. The quick suite takes the rest in turns."""
    for number, case in enumerate(cases):
        for turn, check in enumerate(CHECKS):
            smallest = case[1:] == ("conv4", 32)
            plain = smallest and case[0] in TRAINED
            # The first check trains three times, and the last two are on the slow stand-in.
            its_turn = turn == 1 + number % (len(CHECKS) - 3)
            quick = plain or (its_turn and (smallest or case[0] in ONE_OF_A_KIND))
            if check is contract.a_whole_trial_runs_on_a_device:
                quick = smallest and (plain or case[0] == "joint-locator")
            # The pinned losses and the shorter check on the stand-in cover the others.
            if check in LONGEST and case[0] not in (*ONE_OF_A_KIND, "incopon", "meta_baseline"):
                quick = False
            yield pytest.param(*case, check, marks=() if quick else pytest.mark.slow)


@pytest.mark.parametrize(("name", "backbone", "size", "check"), list(spread(CASES)))
def test_the_contract(name, backbone, size, check, tmp_path):
    check(tiny(**VARIANTS[name], backbone=backbone, image_size=size), tmp_path)


@pytest.mark.parametrize("check", CHECKS[:-2])
@pytest.mark.parametrize(
    "name",
    [
        "protonet",
        "maml",
        *(pytest.param(x, marks=pytest.mark.slow) for x in ("fewxat", "incopon", "relationnet")),
    ],
)
def test_the_contract_with_the_folded_first_block(name, check, tmp_path):
    check(tiny(name, width=32), tmp_path)


# These compare by weights that they have yet to learn, so a perfect view does not suffice.
LEARNT_COMPARISONS = {
    *("baselinepp", "maml", "first-order", "relationnet"),
    *("matchingnet", "small-context", "metaoptnet", "feat", "frn", "frn_pretraining"),
    # By inner products, in which a longer vector beats an equal one.
    "deepbdc_pretraining",
}


@pytest.mark.parametrize("name", [name for name in VARIANTS if name not in LEARNT_COMPARISONS])
def test_a_perfect_prediction_is_100(name, synthetic, tmp_path):
    config = tiny(**VARIANTS[name])
    if name == "incopon":
        config = replace(config, support_parts="detected")
    loop = contract.new_loop(config, tmp_path)
    episodes = fixed_episodes(synthetic, "novel", count=2, ways=4, images=3)
    one_image_a_class = episodes - episodes % IMAGES_A_CLASS
    assert accuracy(loop.learner, loop.loader, one_image_a_class, shots=1) == 100


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_data_without_parts_trains(device, tmp_path):
    if not detection.accelerators().get(device, 1):
        pytest.skip(f"no {device} device")
    write_mini_imagenet(tmp_path)
    config, catalog = (
        tiny("fewxat", dataset="mini_imagenet"),
        open_dataset("mini_imagenet", tmp_path),
    )
    assert len(evaluate(config, catalog, tmp_path / "trials", torch.device(device))[0].correct) == 6
