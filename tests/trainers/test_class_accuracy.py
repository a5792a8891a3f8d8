"""Each class's share of a test."""

import numpy as np
import pytest
import torch

from trainers.contract import CPU, tiny
from trainers.data.episodes import episodes_of
from trainers.scoring.accuracy import count_correct, take_test
from trainers.training.loop import Loop


def test_only_the_class_that_is_always_answered_gets_right_answers(synthetic):
    config = tiny("protonet", ways=3, test_queries=4, test_episodes=12)
    loop = Loop.untrained(config, synthetic, CPU)
    second_way = torch.tensor([0.0, 1, 0])
    loop.learner.score = lambda support, queries: second_way.expand(*queries.shape[:2], 3)
    correct, by_class = take_test(loop.learner, loop.loader)
    drawn = episodes_of(synthetic, "novel", config)[..., 0] // 30
    assert correct == [4] * 12
    assert by_class == {
        synthetic.classes[n].name: [4 * (drawn[:, 1] == n).sum(), 4 * (drawn == n).sum()]
        for n in np.unique(drawn)
    }


@pytest.mark.parametrize("task", ["few-shot", "classification"])
def test_the_classes_add_up_to_the_test(synthetic, task):
    config = tiny("protonet", task=task)
    loop = Loop.untrained(config, synthetic, CPU)
    correct, by_class = take_test(loop.learner, loop.loader)
    right, asked = np.sum(list(by_class.values()), axis=0)
    queries = 1 if config.classifies else config.ways * config.test_queries
    assert (right, asked) == (sum(correct), len(correct) * queries)
    if not config.classifies:
        episodes = episodes_of(synthetic, "novel", config)
        assert correct == count_correct(loop.learner, loop.loader, episodes, config.shots)
