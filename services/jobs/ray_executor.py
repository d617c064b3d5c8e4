"""A named, detached actor per attempt, on a Ray cluster.

The oldest queued jobs are offered to Ray as actors. Ray starts one when it has the resources, and only then does the
actor take its job. An actor's name says which attempt it is, so replicas can all make the same offers, and any of them
can stop any actor.
"""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs
import ray
import torch

from schemas.devices import Device
from schemas.errors import InvalidInput, NotFound
from schemas.jobs import JobError
from services.jobs.attempts import Attempt, Lease, Superseded
from services.jobs.stores import Stores
from services.jobs.worker import Workplace, run_attempt, settle_hardware

log = logging.getLogger(__name__)

_OWNER = "ray"
_OFFERS_PER_KIND = 4  # an autoscaler sees these as demand; more would blur the queue's order


def _name(attempt: Attempt) -> str:
    return f"{attempt.job_id} {attempt.number} {attempt.device}"


def _parse(name: str) -> Attempt:
    job_id, number, device = name.split()
    return Attempt(job_id, int(number), device)


class Trainer:
    def __init__(self, workplace: Workplace, attempt: Attempt, cores: int) -> None:
        if workplace.options.database_url and workplace.options.storage_url:  # the folder is then only a cache
            workplace = replace(workplace, data_dir=platformdirs.user_cache_path("modelmath"))
        self._workplace, self._stores, self._attempt, self._cores = workplace, workplace.open_stores(), attempt, cores
        context = ray.get_runtime_context()
        gpus = context.get_accelerator_ids()["GPU"]
        self._holds_job = False
        with suppress(Superseded):
            self._stores.attempts.begin(attempt, _OWNER, _place(context.get_node_id(), gpus[0] if gpus else None))
            self._holds_job = True
        context.current_actor.run.remote()  # a call from the service would be lost with the service

    def run(self) -> None:
        try:
            if self._holds_job:
                self._train()
        finally:
            ray.actor.exit_actor()

    def _train(self) -> None:
        attempt, attempts = self._attempt, self._stores.attempts
        has_gpu = attempt.device == "cuda" and torch.cuda.is_available()
        if has_gpu or attempts.assignment(attempt.job_id).spec.device != "cuda":
            run_attempt(self._workplace, self._stores, attempt, "cuda:0" if has_gpu else "cpu", self._cores)
        else:
            detail = "Ray gave the job a GPU that torch can't use; install torch's CUDA build on the cluster's machines"
            attempts.fail(attempt, JobError(code="device_missing", detail=detail))


def _place(node_id: str, gpu: str | int | None) -> str:
    return f"{node_id[:12]}/{'cpu' if gpu is None else f'cuda:{gpu}'}"


class RayExecutor:
    def __init__(self, stores: Stores, workplace: Workplace, address: str) -> None:
        """Join a running cluster. Call this off the main thread, where Ray would take over SIGTERM."""
        self._stores, self._workplace = stores, workplace
        with chdir(Path(__file__).parents[2]):  # Ray puts the working directory on its workers' import path
            ray.init(address, namespace=f"modelmath-{stores.attempts.installation()}", logging_level=logging.WARNING)
        self._trainer: Any = ray.remote(Trainer)
        self._offers: dict[Attempt, Any] = {}  # this replica's, each with a reference that tells how its start went
        self._nodes = self._find_nodes()

    def _find_nodes(self) -> list[dict[str, Any]]:
        return [node for node in ray.nodes() if node["Alive"]]

    def _most(self, resource: str) -> int:
        return max((int(node["Resources"].get(resource, 0)) for node in self._nodes), default=0)

    def check(self, device: str) -> None:
        if device.startswith("cuda:"):
            raise InvalidInput(f"on a cluster Ray picks the GPU, so ask for cuda and not {device}", "/device")
        if device == "cuda" and not self._most("GPU"):
            raise InvalidInput("the Ray cluster has no GPU; choose from auto, cpu", "/device")

    def devices(self) -> list[Device]:
        devices = []
        for node in self._nodes:
            node_id, host, resources = node["NodeID"], node["NodeManagerHostname"], node["Resources"]
            if cores := int(resources.get("CPU", 0)):
                devices.append(Device(id=_place(node_id, None), kind="cpu", host=host, cores=cores))
            gpus = range(int(resources.get("GPU", 0)))
            devices += [Device(id=_place(node_id, gpu), kind="cuda", host=host) for gpu in gpus]
        return devices

    def started(self) -> set[Attempt]:
        return {_parse(str(name)) for name in ray.util.list_named_actors()}

    def lost(self, leases: Mapping[Attempt, Lease]) -> set[Attempt]:
        return {attempt for attempt, lease in leases.items() if lease.owner == _OWNER} - self.started()

    def _placed(self, queue: Sequence[Attempt]) -> list[Attempt]:
        kinds = {"cpu": "cpu", "auto": "cuda" if self._most("GPU") else "cpu"}
        return [replace(attempt, device=kinds.get(attempt.device, "cuda")) for attempt in queue]

    def awaited(self, queue: Sequence[Attempt]) -> set[Attempt]:
        self._nodes = self._find_nodes()
        return set(self._placed(queue))

    def start(self, queue: Sequence[Attempt], on_exit: Callable[[], None]) -> None:
        placed, started, offered = self._placed(queue), self.started(), Counter[str]()
        self._offers = {attempt: self._offers[attempt] for attempt in placed if attempt in self._offers}
        for attempt in placed:
            offered[attempt.device] += 1
            with suppress(Superseded, NotFound):  # the job has moved on since the queue was read
                if attempt in self._offers and attempt not in started:
                    self._miss(attempt)
                elif attempt not in started and offered[attempt.device] <= _OFFERS_PER_KIND:
                    self._offer(attempt)

    def _offer(self, attempt: Attempt) -> None:
        cores = 1
        if attempt.device == "cpu":
            assignment, most = self._stores.attempts.assignment(attempt.job_id), max(self._most("CPU"), 1)
            cores = min(settle_hardware(assignment, "cpu", most)["threads"], most)
        resources = {"num_cpus": cores, "num_gpus": int(attempt.device == "cuda")}
        named = self._trainer.options(
            name=_name(attempt), lifetime="detached", get_if_exists=True, max_restarts=0, **resources
        )
        self._offers[attempt] = named.remote(self._workplace, attempt, cores).__ray_ready__.remote()

    def _miss(self, attempt: Attempt) -> None:
        readiness = self._offers.pop(attempt)
        self._stores.attempts.miss(attempt)
        try:
            ray.get(readiness, timeout=1)
        except ray.exceptions.RayError as error:
            log.warning("Ray could not start %s: %s", attempt.job_id, error)

    def stop(self, attempt: Attempt) -> None:
        self._offers.pop(attempt, None)
        with suppress(ValueError):  # no actor has the name
            ray.kill(ray.get_actor(_name(attempt)))

    def close(self) -> None:
        """The actors go on: they need only the database and the storage."""
        ray.shutdown()
