"""What a cluster's trials are given: a share of a GPU, the data, and a limit in money."""

import re
from dataclasses import replace

import numpy as np
import pytest

from orchestrator.compute.allotment import Allotment, Request
from orchestrator.compute.deadlines import Bill, Limits
from orchestrator.compute.local_ray import local_ray
from orchestrator.compute.nodes import Node
from orchestrator.runners.gpu_shares import least_share, pack
from orchestrator.runners.jobs import Job
from orchestrator.runners.remote_data import Borrowed
from tests.helpers import runs_in, sweep, sweep_alone, tiny, tiny_flags, write_own
from tests.trials import evaluate
from trainers.data.datasets import open_dataset
from trainers.data.decoded import decoded
from trainers.errors import Refusal
from trainers.methods import make_config
from trainers.storage.identity import Evaluation
from trainers.storage.trial_folders import Storage

L4 = Node(cpus=8, gpus=1, gpu_bytes=23e9)


def allotment(nodes, gpus=None):
    request = Request(1, gpus, frozenset(["auto"]))
    resources = request.resources_on(nodes)
    slots = sum(node.room(resources) for node in nodes)
    return Allotment(resources, slots, nodes, card_to_share=request.card_to_share(nodes))


@pytest.mark.parametrize(
    ("nodes", "jobs", "least"),
    [
        ([L4], 100, 1 / 8),
        ([replace(L4, cpus=4)] * 8, 100, 1 / 4),
        ([replace(L4, cpus=32, gpus=4)], 4, 1),
        ([replace(L4, cpus=32, gpus=4)], 8, 1 / 2),
    ],
    ids=["many jobs", "few CPUs", "a card each", "two a card"],
)
def test_no_share_is_so_small_as_to_leave_a_card_idle(nodes, jobs, least):
    assert least_share(allotment(nodes), jobs) == least


def test_trials_are_packed_by_their_memory_unless_the_share_is_given(
    shared_ray, synthetic, tmp_path
):
    options = [{"method": "protonet"}, {"method": "comet", "concept_backbone": "distinct"}]
    configs = (make_config({"dataset": "synthetic", **each}) for each in options)
    storage = Storage(tmp_path)
    jobs = [Job([Evaluation(x, synthetic.fingerprint)], tmp_path, storage, 1) for x in configs]
    packed, shared = pack(jobs, allotment([L4]), count=100)
    assert ([job.gpus for job in packed], shared.slots) == ([1 / 8, 1 / 2], 8)
    for given, share in ((allotment([L4], 0.25), 0.25), (allotment([Node(8, 1)]), 1)):
        assert [job.gpus for job in pack(jobs, given, count=100)[0]] == [share] * 2


def test_a_trial_that_may_be_replayed_gets_room_for_its_graph(shared_ray, synthetic, tmp_path):
    usual = {"method": "protonet", "dataset": "synthetic"}
    configs = (make_config(usual | {"train_episodes": count}) for count in (100, 1000))
    storage = Storage(tmp_path)
    jobs = [Job([Evaluation(x, synthetic.fingerprint)], tmp_path, storage, 1) for x in configs]
    packed, _ = pack(jobs, allotment([replace(L4, gpu_bytes=16e9)]), count=100)
    assert [job.gpus for job in packed] == [1 / 8, 1 / 4]


HUNGRY = """
from dataclasses import dataclass
import ray.tune, torch
from trainers.methods.protonet.config import CONFIG
from trainers.methods.protonet.learner import LEARNER

@dataclass(frozen=True, kw_only=True)
class HungryConfig(CONFIG):
    method = "hungry"

class Hungry(LEARNER):
    def losses(self, episode):
        share = ray.tune.get_context().get_trial_resources().required_resources["GPU"]
        if share < 0.5 * self.config.shots:
            raise torch.OutOfMemoryError
        return super().losses(episode)

METHODS = {HungryConfig: Hungry}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("grid", "status"), [("rows: {shots: [1, 3]}", 1), ("ranges: {lr: [0.1, 0.01]}", 0)]
)
def test_a_trial_that_runs_out_of_memory_gets_a_larger_share(tmp_path, monkeypatch, grid, status):
    (tmp_path / "hungry.py").write_text(HUNGRY)
    fixed = "method: hungry" + ", shots: 1" * (not status)
    (tmp_path / "s.yaml").write_text(f"plugins: [hungry]\noptions: {{{fixed}}}\n{grid}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    with local_ray(Node(cpus=2, gpus=1)) as address:
        flags = [*tiny_flags("shots"), "--gpus-per-trial=0.25", f"--address={address}"]
        env = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        said = sweep_alone(tmp_path, "s.yaml", *flags, status=status, env=env)
    assert "on 0.25 of a GPU, and will go on with 0.5" in said.stderr
    assert said.stdout.count("±") == 1
    # Three shots fit in no share, so that one fails once it has had the whole card.
    assert bool(re.search("go on with 1.*Failed: .*out of memory", said.stderr, re.S)) == status
    assert len(runs_in(tmp_path)) == 2


@pytest.mark.slow
def test_borrowed_data_gives_the_same_trial_as_the_files(shared_ray, tmp_path, monkeypatch):
    import ray

    name = str(write_own(tmp_path / "photos", marked_every=2))
    own, lender = open_dataset(name, tmp_path), ray.get_runtime_context().get_node_id()
    config, pixels = tiny("incopon", dataset=name), np.array(decoded(own, 32).pixels)
    expected, _ = evaluate(config, own, tmp_path / "own")

    monkeypatch.setenv("FEWSHOT_CACHE", str(tmp_path / "the worker's cache"))
    monkeypatch.setattr("orchestrator.runners.remote_data.BYTES_A_PIECE", 50_000)
    borrowed = Borrowed((name, tmp_path, tmp_path, own.fingerprint), lender)
    assert np.array_equal(decoded(borrowed, 32).pixels, pixels)
    found, _ = evaluate(config, borrowed, tmp_path / "borrowed")
    assert (found.correct, found.pictures) == (expected.correct, expected.pictures)
    with pytest.raises(Refusal, match="differs from the data that was planned"):
        Borrowed((name, tmp_path, tmp_path, "other"), lender)


def test_a_bill_charges_for_the_nodes_that_are_up(monkeypatch):
    clock, bill, worker = [1], Bill(most_dollars=2), Node(4, 1, cents_an_hour=81)
    monkeypatch.setattr("orchestrator.compute.deadlines.time.monotonic", lambda: clock[0])
    reached = []
    for clock[0], nodes in ((1, [worker]), (3601, [worker] * 2), (5401, [worker])):
        reached.append(bill.run_up(nodes))
    assert reached == [False, False, True]
    assert Limits(bill=bill).left() == ["$2.03 of $2.00 spent"]


def test_a_cap_in_money_is_refused_where_nothing_has_a_price(shared_ray, tmp_path):
    (tmp_path / "one.yaml").write_text("options: {method: protonet}")
    assert "cents_an_hour" in sweep(tmp_path, "one.yaml", "--max-dollars=5", status=2).stderr
