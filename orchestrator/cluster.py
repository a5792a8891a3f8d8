"""Starting a local Ray or joining a cluster, and whether a trial can ever be placed on it."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from unittest import mock
from urllib.parse import urlsplit

from orchestrator import allotted
from orchestrator.limits import Limits
from orchestrator.nodes import Node as Node
from orchestrator.nodes import growth, nodes_up
from orchestrator.progress import counted, say
from orchestrator.reaper import Reaper
from trainers.errors import Refusal
from trainers.machine import survey

# Ray is used for small messages only, and would otherwise reserve a third of the memory.
OBJECT_STORE_BYTES = 200_000_000
# About what a Conv-4 trial needs. A laptop can have more cores than memory for that.
BYTES_A_TRIAL = 1_500_000_000


@dataclass(frozen=True)
class Allotment:
    resources: dict[str, float]
    # How many trials run at once. None leaves it to a cluster whose size is not known.
    slots: int | None
    # Those that can hold a trial, whether they are up yet or not.
    nodes: list[Node]
    limits: Limits = field(default_factory=Limits)
    # Whether this command started the Ray, to which no other node will ever come.
    local: bool = False

    def whole_node(self) -> "Allotment":
        """For timed trials: all of the largest node, so that Ray puts nothing beside them."""
        node = max(self.nodes, key=lambda each: (each.cpus, each.gpus))
        resources = {"cpu": node.cpus, "gpu": node.gpus if self.resources["gpu"] else 0}
        alike = [each for each in self.nodes if each == node]
        slots = self.slots and min(self.slots, len(alike))
        return replace(self, resources=resources, slots=slots, nodes=alike)

    def at_once(self) -> int:
        return self.slots or sum(node.room(self.resources) for node in self.nodes)

    def has_a_node_up(self) -> bool:
        return any(node.room(self.resources) for node in nodes_up())


@dataclass(frozen=True)
class Request:
    cpus: int
    # None takes one GPU where there is one.
    gpus: float | None
    # The values of the `device` option among the trials.
    devices: frozenset[str]

    def would_do_with(self, nodes: list[Node]) -> bool:
        """Whether one has all that a trial wants, even a GPU that it could do without."""
        gpus = float(bool(self.devices & {"auto", "cuda"})) if self.gpus is None else self.gpus
        return any(node.cpus >= self.cpus and node.gpus >= gpus for node in nodes)

    def resources_on(self, nodes: list[Node]) -> dict[str, float]:
        """What a trial asks Ray for. Refuses what no node has: Ray would wait for ever."""
        most_cpus, most_gpus = max(n.cpus for n in nodes), max(n.gpus for n in nodes)
        gpus = self.gpus
        if gpus is None:
            gpus = float("cuda" in self.devices or ("auto" in self.devices and most_gpus > 0))
        if gpus > 1 and not gpus.is_integer():
            raise Refusal(f"--gpus-per-trial must be at most 1 or whole, not {gpus:g}.")
        if "cuda" in self.devices and not gpus:
            raise Refusal("device=cuda needs --gpus-per-trial above 0.")
        if "mps" in self.devices and all(node.mps is False for node in nodes):
            raise Refusal("device=mps, but PyTorch finds no Apple GPU here. Use device=auto.")
        if not any(node.cpus >= self.cpus and node.gpus >= gpus for node in nodes):
            raise Refusal(
                f"A trial asks for {self.cpus} CPUs and {gpus:g} GPUs, and no node has that: the "
                f"most on one is {most_cpus:g} CPUs and {most_gpus:g} GPUs. Lower "
                "--cpus-per-trial or --gpus-per-trial, and leave device=auto."
            )
        return {"cpu": self.cpus, "gpu": gpus}


def this_machine() -> Node:
    return Node(allotted.cpus(), survey().cuda, bool(survey().mps))


def start_local_ray(node: Node) -> None:
    """On loopback, contacting nothing outside. Call it before anything else imports ray."""
    # By default Ray's workers yield to everything else, and crawl on a machine that is in use.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # Without this, Ray listens on every interface and opens a socket toward a public DNS server.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    import ray._private.node

    # The dashboard process queries cloud metadata addresses even when it is switched off, and no
    # setting stops it. This is private API, which is why pyproject.toml bounds Ray's version.
    with mock.patch.object(ray._private.node.Node, "start_api_server"):
        ray.init(
            address="local",
            num_cpus=int(node.cpus),
            num_gpus=int(node.gpus),
            object_store_memory=OBJECT_STORE_BYTES,
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )


def _join(address: str) -> None:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise Refusal(f"Cannot join the Ray cluster at {address}: {error}") from error


def _require_listening(address: str) -> None:
    """Ray would keep trying a wrong address for many minutes."""
    try:
        where = urlsplit(address if "://" in address else f"//{address}")
        if where.port:
            socket.create_connection((where.hostname, where.port), timeout=10).close()
    except (OSError, ValueError) as error:
        raise Refusal(
            f"No Ray cluster answers at {address}: {error}. Give the head's HOST:PORT, or leave "
            "out --address to run on this machine."
        ) from error


def locate(address: str | None, request: Request) -> str | Node:
    """The cluster's address, or this machine once it is known to be enough."""
    if address and address != "local":
        _require_listening(address)
        return address
    node = this_machine()
    request.resources_on([node])
    return node


def _local_allotment(node: Node, request: Request, limits: Limits) -> Allotment:
    import ray

    resources = request.resources_on([node])
    in_memory = int(min(ray.cluster_resources()["memory"], allotted.memory()) / BYTES_A_TRIAL)
    slots = max(1, min(node.room(resources), in_memory))
    return Allotment(resources, slots, [node], limits, local=True)


def _await_machines(expected: int, request: Request, limits: Limits) -> None:
    """Those still starting may have the GPUs, and to settle for CPUs would take weeks."""

    def waiting() -> bool:
        return len(up := nodes_up()) <= expected and not request.would_do_with(up)

    advice = "--gpus-per-trial 0 starts at once, on CPUs"
    if waiting():
        say(f"Waiting for {counted(expected + 1 - len(nodes_up()), 'worker')} to join. {advice}.")
    gives_up = time.monotonic() + 60 * limits.wait_minutes
    while waiting():
        if time.time() > limits.deadline:
            raise limits.out_of_time()
        if time.monotonic() > gives_up:
            raise limits.no_workers(f"; {advice}")
        time.sleep(1)


def _cluster_allotment(request: Request, limits: Limits) -> Allotment:
    largest = growth()
    if largest.unknown and not request.would_do_with(largest.known):
        _await_machines(largest.unknown, request, limits)
    head, *workers = nodes_up()
    # A worker that is up is one of its kind's, and not one more.
    workers = list((Counter(workers) | Counter(largest.known)).elements())
    resources = request.resources_on([head, *workers])
    if largest.known:
        workers = sorted(workers, key=lambda node: -node.room(resources))[: largest.most]
    fitting = [node for node in (head, *workers) if node.room(resources)]
    sized = largest.known and not largest.unknown
    slots = sum(node.room(resources) for node in fitting) if sized else None
    return Allotment(resources, slots, fitting, limits)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """For the driver alone, which needs Ray alive to stop cleanly. Slurm signals every process."""
    handler = signal.getsignal(signal.SIGTERM)
    # Processes started meanwhile inherit the mask.
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    try:
        yield
    finally:
        # ray.init has put in its own.
        signal.signal(signal.SIGTERM, handler)
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})


@contextmanager
def connect(place: str | Node, request: Request, limits: Limits) -> Iterator[Allotment]:
    """Ray runs until the block ends."""
    reaper = Reaper()
    try:
        if isinstance(place, Node):
            with _keeping_sigterm(), reaper.marking():
                start_local_ray(place)
            yield _local_allotment(place, request, limits)
        else:
            with _keeping_sigterm():
                _join(place)
            yield _cluster_allotment(request, limits)
    finally:
        if ray := sys.modules.get("ray"):
            # It would wait a second for each process that cannot hear SIGTERM.
            with mock.patch.object(subprocess.Popen, "terminate", subprocess.Popen.kill):
                ray.shutdown()
        reaper.reap()
