"""A GPU scores in few operations, within the trial's share of its memory."""

import json

import numpy as np
import pytest
import torch

from benchmarks import counting
from benchmarks.operations import BEFORE, operations
from tests.helpers import CPU, tiny
from trainers.data.episodes import fixed_episodes
from trainers.device.stand_in import DEVICE as GPU
from trainers.device.stand_in import stand_in
from trainers.errors import Refusal
from trainers.scoring.accuracy import count_correct, scoring
from trainers.scoring.batches import Sizes, by_batch
from trainers.training.loop import Loop

STORED = json.loads(BEFORE.read_text())
EARLIER = {case: counting.Counts(*counts) for case, counts in STORED["counts"].items()}


def quick_or_slow(cases, *quick):
    return [pytest.param(x, marks=() if x in quick else pytest.mark.slow) for x in cases]


@pytest.mark.parametrize("case", quick_or_slow(EARLIER, "protonet", "relationnet"))
def test_a_validation_takes_a_tenth_of_the_operations_that_it_took(case):
    assert STORED["commit"] == "d414d81"
    assert 10 * counting.count(case).validation <= EARLIER[case].validation


SHARES = {"fewxat": 0.8, "fewxat_agent": 0.85, "fewxat_agent agent=paper": 0.8, "metaoptnet": 0.7}


@pytest.mark.parametrize("case", quick_or_slow(SHARES, "fewxat"))
def test_steps_that_wasted_operations_take_fewer(case):
    assert counting.count(case).step <= SHARES[case] * EARLIER[case].step


def test_the_card_counts_backward_passes_but_no_views_and_holds_only_its_bytes():
    with counting.Card(most_bytes=1000) as card:
        weights = torch.ones(50, device=GPU, requires_grad=True)
        assert card.count(lambda: weights.view(5, 10).T[0]) == 0
        assert card.count(lambda: weights.exp().sum()) == 2
        # And the first gradient, and its product with the exponentials.
        assert card.count(lambda: weights.exp().sum().backward()) == 4
        with pytest.raises(torch.OutOfMemoryError):
            torch.ones(250, device=GPU)


def test_remembering_shapes_changes_no_count(monkeypatch):
    case = "protonet val_episodes=30 image_size=336"
    remembered = counting.count(case, 40e9)
    monkeypatch.setattr(counting.Card, "once_a_shape", lambda _, function: function)
    assert counting.count(case, 40e9) == remembered


def test_a_small_share_takes_more_operations_and_one_too_small_is_refused(capsys):
    def validation(gigabytes):
        operations(["protonet"], gigabytes)
        return int(capsys.readouterr().out.split("|")[-3].replace(",", ""))

    assert validation(3) > 2 * validation(80)
    with pytest.raises(Refusal, match=r"does not fit in 0\.5 GB"):
        validation(0.5)


@pytest.mark.parametrize("seed", range(20))
def test_every_row_is_scored_once_in_order_wherever_the_memory_ends(seed):
    rng = np.random.default_rng(seed)
    rows, least = np.arange(rng.integers(1, 500)), int(rng.integers(1, 20))
    # It shrinks as results pile up.
    room = np.sort(rng.integers(least, 300, len(rows)))[::-1]

    def work(batch):
        if len(batch) > room[batch[0]]:
            raise torch.OutOfMemoryError
        return batch

    batches = by_batch(work, rows, Sizes(least, 256))
    assert np.concatenate(batches).tolist() == rows.tolist()
    assert 2 * len(batches[0]) >= min(len(rows), room[0])


def test_a_fault_that_no_smaller_batch_cures_is_raised():
    with pytest.raises(RuntimeError, match="inconsistent tensor size"):
        by_batch(lambda batch: batch @ torch.ones(3), torch.ones(100), Sizes(10, 100))


def test_a_card_that_refuses_large_batches_counts_as_the_cpu_does(synthetic):
    config, episodes = tiny(ways=5), fixed_episodes(synthetic, "validation", 10, 5, 4)
    loop = Loop.untrained(config, synthetic, CPU)
    expected, sizes = count_correct(loop.learner, loop.loader, episodes, 2), []

    def refuse(_, inputs):
        sizes.append(len(inputs[0]))
        if sizes[-1] > 60:
            raise torch.OutOfMemoryError

    with stand_in() as device:
        loop = Loop.untrained(config, synthetic, GPU)
        loop.learner.encoder.register_forward_pre_hook(refuse)
        device.waits.clear()
        assert count_correct(loop.learner, loop.loader, episodes, 2) == expected
        assert len(device.waits) == 1
    assert sizes[0] == len(np.unique(episodes)) > 120


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("backbone", quick_or_slow(["conv4", "resnet10", "resnet12"], "conv4"))
def test_mamls_episodes_side_by_side_score_as_they_do_alone(backbone, synthetic):
    config = tiny("maml", backbone=backbone, inner_steps=2)
    support = torch.randn(3, config.ways, 2, 32, 32, 3, generator=torch.manual_seed(0)).double()
    queries = torch.randn(3, 4, 32, 32, 3).double()
    with scoring(learner := Loop.untrained(config, synthetic, CPU).learner.double()):
        alone = learner.score(support, queries)
    with stand_in(), scoring(learner.to(GPU)):
        together = learner.score(support.to(GPU), queries.to(GPU)).cpu()
    torch.testing.assert_close(together, alone)
