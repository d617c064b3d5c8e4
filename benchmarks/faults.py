"""Kill a service's processes at random while a stream of jobs runs, and check that no job is the worse for it.

python -m benchmarks.faults [--kills 100] [--seed 0]

Every job must succeed exactly once, list each epoch once, and end with the model of an undisturbed run, byte for byte.
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from services.jobs.attempts import MOST_RETRIES
from tests.live import is_gone, running, wait_until

KINDS = [
    {"dataset": "digits", "epochs": 3, "threads": 1},
    {"dataset": "wine", "epochs": 120, "average": "ema"},
    {"dataset": "diabetes", "epochs": 60, "optimizer": "rmsprop", "schedule": {"type": "plateau", "patience": 2}},
]
VICTIMS = {"worker": 6, "api": 1, "all": 1, "forkserver": 1}
WAITING_JOBS = 3


class Trial:
    def __init__(self, seed):
        self.random, self.processes = random.Random(seed), set()
        self.kinds, self.kills, self.references = {}, Counter(), []
        self.losses = Counter()  # by job and checkpoint

    def submit(self, service, kind, key):
        response = service.post("/v1/jobs", json=KINDS[kind] | {"device": "cpu"}, headers={"Idempotency-Key": key})
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def train_references(self, service):
        self.references = [self.submit(service, kind, f"reference-{kind}") for kind in range(len(KINDS))]
        assert [service.finish(job_id)["attempts"] for job_id in self.references] == [1] * len(KINDS)

    def active_jobs(self, service):
        jobs = service.get("/v1/jobs", params={"limit": 10}).json()["items"]
        return [job for job in jobs if job["status"] in ("queued", "running")]

    def next_target(self, service):
        """Keep the stream of jobs flowing, and give the running one if it has a retry to spare."""
        active = self.active_jobs(service)
        for _ in range(WAITING_JOBS - len(active)):
            kind = self.random.randrange(len(KINDS))
            self.kinds[self.submit(service, kind, f"job-{len(self.kinds)}")] = kind
        for job in active:
            if job["status"] == "running" and self.losses[job["id"], job["checkpoint_step"]] < MOST_RETRIES - 1:
                return job
        return None

    def kill_something(self, service):
        """Answers whether the service has survived."""
        (victim,) = self.random.choices(list(VICTIMS), list(VICTIMS.values()))
        due = time.monotonic() + self.random.uniform(0, 1) ** 2

        def aim():
            job, workers = self.next_target(service), service.workers()
            return job and workers and time.monotonic() > due and (job, workers[0])

        job, worker = wait_until(aim)
        self.losses[job["id"], job["checkpoint_step"]] += 1
        api, descendants = psutil.Process(service.process.pid), service.descendants()
        self.processes.update(descendants)  # a killed forkserver's children are no longer among them
        forkserver = [child for child in api.children() if "forkserver" in " ".join(child.cmdline())]
        for process in {"worker": [worker], "api": [api], "all": [api, *descendants], "forkserver": forkserver}[victim]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.kills[victim] += 1
        if victim in ("api", "all"):
            wait_until(lambda: all(map(is_gone, self.processes)))  # no process outlives its service
        return victim not in ("api", "all")

    def check(self, service):
        wait_until(lambda: not self.active_jobs(service), seconds=600)
        listed = service.get("/v1/jobs", params={"limit": 1000}).json()["items"]
        assert [job["id"] for job in reversed(listed)] == [*self.references, *self.kinds]
        for number, (job_id, kind) in enumerate(self.kinds.items()):
            events, numbers = service.events(job_id), list(range(1, KINDS[kind]["epochs"] + 1))
            statuses = [data["status"] for _, name, data in events if name == "status"]
            assert statuses == ["queued", "running"] * service.job(job_id)["attempts"] + ["succeeded"], statuses
            assert [data["epoch"] for _, name, data in events if name == "epoch"] == numbers
            assert [epoch["epoch"] for epoch in service.epochs(job_id)] == numbers
            assert service.model_file(job_id) == service.model_file(self.references[kind])
            assert self.submit(service, kind, f"job-{number}") == job_id
        return sum(job["attempts"] - 1 for job in listed)


def run(data_dir, kills, seed):
    """Gives the kills by victim, and the numbers of jobs and of repeated attempts."""
    trial = Trial(seed)
    while True:
        with running(data_dir, checkpoint_seconds=0.005) as service:
            if not trial.references:
                trial.train_references(service)
            alive = True
            while alive and trial.kills.total() < kills:
                alive = trial.kill_something(service)
            if alive:
                return trial.kills, len(trial.kinds), trial.check(service)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as data_dir:
        kills, jobs, retries = run(Path(data_dir), options.kills, options.seed)
    print(f"{kills.total()} kills {dict(kills)} cost {jobs} jobs {retries} attempts. None was lost, stuck or changed.")


if __name__ == "__main__":
    main()
