"""A real service in its own process, and a client for it. The benchmarks use it too."""

import io
import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil

MODELMATH = str(Path(sys.executable).with_name("modelmath"))

# As `checkpoint_seconds`, it saves after every update, so a short job can be caught running however fast it trains.
CRAWL = 1e-6


# Below the range that outgoing connections draw from, which could take a port before its server has bound it.
_PORTS = iter(range(random.SystemRandom().randrange(15_000, 30_000), 32_768))


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")


def wait_until(condition, seconds=120):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return result


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


class Service(httpx.Client):
    process: subprocess.Popen
    log_path: Path
    data_dir: Path

    def is_up(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            self.get("/readyz")
        except httpx.TransportError:
            return False
        return True

    def ask(self, path, **body):
        """POST a body that must be accepted, and give the reply."""
        response = self.post(f"/v1/{path}", json=body)
        assert response.is_success, response.text
        return response.json()

    def refusal(self, path, **body):
        """POST a body that must get a 422, and give the pointer and message of its first error."""
        response = self.post(f"/v1/{path}", json=body)
        assert response.status_code == 422, response.text
        assert response.headers["content-type"] == "application/problem+json"
        first = response.json()["errors"][0]
        return first["pointer"], first["detail"]

    def upload(self, **files):
        response = self.post("/v1/datasets", files=files)
        assert response.status_code == 201, response.text
        return response.json()

    def upload_arrays(self, **arrays):
        return self.upload(file=npz(**arrays))["id"]

    def job(self, job_id):
        return self.get(f"/v1/jobs/{job_id}").json()

    def epochs(self, job_id):
        return self.get(f"/v1/jobs/{job_id}/metrics").json()["epochs"]

    def events(self, job_id, **headers):
        """Follow a job to its end, and give each event's number, kind and data."""
        response = self.get(f"/v1/jobs/{job_id}/events", headers=headers)
        assert response.headers["content-type"].startswith("text/event-stream")
        blocks = [block for block in response.text.strip().split("\n\n") if block and not block.startswith(":")]
        fields = [dict(line.split(": ", 1) for line in block.splitlines()) for block in blocks]
        return [(int(event["id"]), event["event"], json.loads(event["data"])) for event in fields]

    def wait_for_progress(self, job_id, attempts=1):
        """Wait until this attempt has trained, and give the job."""
        return wait_until(
            lambda: (job := self.job(job_id))["attempts"] == attempts and job["progress"]["samples_per_second"] and job
        )

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self):
        """The training processes."""
        found = []
        for process in self.descendants():
            with suppress(psutil.Error):
                found += [process] * (process.name() == "modelmath-job" and not is_gone(process))
        return found

    def model_file(self, job_id):
        """Once a job has succeeded, this is soon the only file of it that is left."""
        folder = self.data_dir / "jobs" / job_id
        wait_until(lambda: [path.name[:6] for path in folder.iterdir()] == ["model-"])
        return next(folder.iterdir()).read_bytes()

    def finish(self, job_id):
        """Wait for a job to end, and give it."""
        self.get(f"/v1/jobs/{job_id}/events")
        return self.job(job_id)

    def train(self, **body):
        job = self.finish(self.ask("jobs", **body)["id"])
        assert job["status"] == "succeeded", job["error"]
        return job


@contextmanager
def running(data_dir, command=(MODELMATH, "serve"), cwd=None, environment=None, **settings):
    """Run a server on a free port. Keyword arguments are MODELMATH_* settings."""
    port = free_port()
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MODELMATH_")}
    environment = inherited | (environment or {})
    environment |= {
        f"MODELMATH_{name.upper()}": str(value) for name, value in dict(settings, data_dir=data_dir).items()
    }
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen([*command, "--port", str(port)], cwd=cwd, env=environment, stdout=log, stderr=log) as process,
        Service(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as service,
    ):
        service.process, service.log_path, service.data_dir = process, Path(log.name), Path(data_dir)
        try:
            wait_until(service.is_up)
            yield service
        finally:
            process.terminate()
