"""Starting a local Ray or joining a cluster, and whether a trial can ever be placed on it."""

import logging
import os
import signal
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from urllib.parse import urlsplit

from orchestrator.compute import machine_limits
from orchestrator.compute.allotment import Allotment, Request
from orchestrator.compute.deadlines import Limits
from orchestrator.compute.local_ray import local_ray
from orchestrator.compute.nodes import Node, nodes_up
from orchestrator.compute.ray_internals import growth
from trainers.common.words import counted, say
from trainers.device.survey import may_have_a_gpu, survey, without_the_gpu
from trainers.errors import Refusal

# About what a Conv-4 trial needs. A laptop can have more cores than memory for that.
BYTES_A_TRIAL = 1_500_000_000
NO_PRICES = (
    "--max-dollars needs a cluster whose workers state their price, as the resource cents_an_hour "
    "in cluster.yaml. Here, use --max-hours."
)


def _this_machine(request: Request) -> Node:
    cpus = machine_limits.cpus()
    if not may_have_a_gpu():
        return Node(cpus, 0, False)
    found = survey()
    if found.cuda_fault and ("cuda" in request.devices or request.gpus):
        raise Refusal(f"A trial asks for a GPU, but {found.cuda_fault}")
    if found.cuda_fault and "auto" in request.devices and request.gpus is None:
        say(without_the_gpu(found.cuda_fault))
    return Node(cpus, found.cuda, bool(found.mps), found.gpu_bytes)


def _open_session() -> str | None:
    """Its address, if the caller, such as a notebook, has already run `ray.init`."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().gcs_address if ray and ray.is_initialized() else None


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    handler, debugger = signal.getsignal(signal.SIGTERM), os.environ.get("PYTHONBREAKPOINT", "")
    try:
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise Refusal(f"Cannot join the Ray cluster at {address}: {error}") from error
        finally:
            # ray.init has put in its own, which would abort the driver.
            signal.signal(signal.SIGTERM, handler)
            # And a debugger that ignores every later breakpoint() of a notebook.
            os.environ["PYTHONBREAKPOINT"] = debugger
        yield
    finally:
        ray.shutdown()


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


def locate(address: str | None, request: Request) -> str | Node | None:
    """A cluster's address, this machine if it is enough, or None for the caller's own session."""
    if session := _open_session():
        if address not in (None, "auto", session):
            raise Refusal(
                f"This process has joined the Ray at {session}, and cannot also join {address}. "
                "Leave out the address, or call ray.shutdown() first."
            )
        return None
    if address and address != "local":
        _require_listening(address)
        return address
    node = _this_machine(request)
    request.resources_on([node])
    return node


def _local_allotment(node: Node, request: Request, limits: Limits) -> Allotment:
    import ray

    resources = request.resources_on([node])
    in_memory = int(min(ray.cluster_resources()["memory"], machine_limits.memory()) / BYTES_A_TRIAL)
    slots, card = max(1, min(node.room(resources), in_memory)), request.card_to_share([node])
    return Allotment(resources, slots, [node], limits, True, card, max(1, in_memory))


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
    kinds = [head, *workers, *largest.known]
    # A worker that is up is one of its kind's, and not one more.
    workers = list((Counter(workers) | Counter(largest.known)).elements())
    resources = request.resources_on([head, *workers])
    if largest.known:
        workers = sorted(workers, key=lambda node: -node.room(resources))[: largest.most]
    fitting = [node for node in (head, *workers) if node.room(resources)]
    sized = largest.known and not largest.unknown
    slots = sum(node.room(resources) for node in fitting) if sized else None
    # Not `fitting`, in which kinds with as many CPUs and GPUs count as one.
    kinds = [node for node in kinds if node.room(resources)]
    if limits.bill and not all(node.cents_an_hour for node in kinds):
        raise Refusal(NO_PRICES)
    return Allotment(resources, slots, fitting, limits, False, request.card_to_share(kinds))


@contextmanager
def connect(place: str | Node | None, request: Request, limits: Limits) -> Iterator[Allotment]:
    """Ray can be used until the block ends."""
    if isinstance(place, Node):
        if limits.bill:
            raise Refusal(NO_PRICES)
        say("Starting Ray on this machine.")
        with local_ray(place, lambda: import_module("ray.tune")) as address, _joined(address):
            yield _local_allotment(place, request, limits)
    else:
        say(f"Joining Ray at {place}." if place else "Using the Ray session that is open.")
        with _joined(place) if place else nullcontext():
            yield _cluster_allotment(request, limits)
