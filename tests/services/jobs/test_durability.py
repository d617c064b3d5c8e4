"""Real services, killed, frozen and starved."""

import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks import faults
from tests.live import CRAWL, MODELMATH, is_gone, npz, running, wait_until

CNN = {
    "network": [
        {"type": "conv2d", "out_channels": 16, "kernel_size": 3},
        *("batch_norm", "relu"),
        {"type": "conv2d", "out_channels": 16, "kernel_size": 3},
        *("batch_norm", "relu", "flatten", {"type": "dropout", "p": 0.3}, "linear"),
    ],
    "epochs": 15,
}
LSTM = {
    "network": [
        {"type": "embedding", "embedding_dim": 8},
        {"type": "lstm", "hidden_size": 16, "num_layers": 2, "dropout": 0.2},
        "linear",
    ],
    "tokenizer": "char",
    "context_length": 12,
    "epochs": 15,
}
RECIPE = {"optimizer": "adam", "schedule": "cosine", "average": "ema", "batch_size": 16, "device": "cpu"}
ENDLESS = {"dataset": "iris", "epochs": 1_000_000, "device": "cpu"}


def history(service, job_id):
    return [epoch | {"seconds": None} for epoch in service.epochs(job_id)]


def freeze(process):
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)


def freeze_worker(service, job_id, mid_checkpoint):
    """Stop the worker after a checkpoint of its own that lies within an epoch, while it writes another or trains."""
    before = service.job(job_id)["checkpoint_step"]
    wait_until(lambda: service.job(job_id)["checkpoint_step"] != before)
    (worker,) = service.workers()

    def caught():
        freeze(worker)
        job, files = service.job(job_id), list(service.data_dir.glob(f"jobs/{job_id}/*"))
        if job["checkpoint_step"] % job["summary"]["steps_per_epoch"] and (len(files) > 1) == mid_checkpoint:
            return True
        worker.resume()
        return None

    wait_until(caught)
    return worker


@pytest.mark.parametrize("design", [CNN, LSTM], ids=["cnn", "lstm"])
def test_a_job_that_is_killed_and_paused_ends_bit_for_bit_like_an_undisturbed_one(tmp_path, design):
    with ExitStack() as stack:

        def restart(old_processes, checkpoint_seconds=CRAWL):
            stack.close()
            wait_until(lambda: all(map(is_gone, old_processes)))
            return stack.enter_context(running(tmp_path, checkpoint_seconds=checkpoint_seconds, lease_seconds=3600))

        service, text = restart([]), " ".join(np.random.default_rng(0).choice(["one", "two", "three"], 3500))
        dataset = "digits" if design is CNN else service.upload(file=("words.txt", text))["id"]
        body = design | RECIPE | {"dataset": dataset}
        job_id = service.ask("jobs", **body)["id"]

        for mid_checkpoint in (False, True):
            freeze_worker(service, job_id, mid_checkpoint).kill()
            wait_until(lambda n=2 + mid_checkpoint: service.job(job_id)["attempts"] == n)

        freeze_worker(service, job_id, mid_checkpoint=False).resume()
        processes = service.descendants()
        service.process.kill()
        service = restart(processes)  # the lease has an hour to run, so the new service must see that the old one died

        freeze_worker(service, job_id, mid_checkpoint=True)
        processes = service.descendants()
        for process in (service.process, *processes):
            process.kill()
        service = restart(processes)

        freeze_worker(service, job_id, mid_checkpoint=False).resume()
        service.ask(f"jobs/{job_id}/pause")
        paused = wait_until(lambda: (job := service.job(job_id))["status"] == "paused" and job)
        service = restart(service.descendants(), checkpoint_seconds=20)
        assert service.job(job_id) == paused
        assert paused["checkpoint_step"] == paused["progress"]["step"]
        service.ask(f"jobs/{job_id}/resume")

        job, undisturbed = service.finish(job_id), service.train(**body)

        assert (job["status"], job["attempts"], undisturbed["attempts"]) == ("succeeded", 6, 1)
        assert service.model_file(job_id) == service.model_file(undisturbed["id"])
        assert history(service, job_id) == history(service, undisturbed["id"])
        assert [data for _, kind, data in service.events(job_id) if kind == "epoch"] == service.epochs(job_id)
        assert job["metrics"] in service.epochs(job_id)


def test_a_worker_that_is_frozen_replaced_and_thawed_changes_nothing(tmp_path):
    body = CNN | RECIPE | {"dataset": "digits", "epochs": 8}
    settings = {"checkpoint_seconds": CRAWL, "lease_seconds": 3600}
    with running(tmp_path, **settings) as first, closing(sqlite3.connect(tmp_path / "modelmath.db", 0)) as database:
        job_id = first.ask("jobs", **body)["id"]

        def freeze_outside_a_transaction():
            worker = freeze_worker(first, job_id, mid_checkpoint=True)
            try:
                database.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return worker.resume()
            freeze(api)  # or it would kill the worker
            database.execute("UPDATE jobs SET lease_until = 0")  # the hour passes
            database.commit()
            return worker

        api = psutil.Process(first.process.pid)
        worker = wait_until(freeze_outside_a_transaction)
        try:
            with running(tmp_path) as second:
                job, events, model = second.finish(job_id), second.events(job_id), second.model_file(job_id)

                worker.resume()
                wait_until(lambda: is_gone(worker))

                assert (second.job(job_id), second.events(job_id)) == (job, events)
                assert (job["status"], job["attempts"]) == ("succeeded", 2)
                assert second.model_file(job_id) == model == second.model_file(second.train(**body)["id"])
        finally:
            api.resume()


def test_a_frozen_worker_is_killed_and_replaced_by_its_own_service(tmp_path):
    with running(tmp_path, checkpoint_seconds=0.01, lease_seconds=2) as service:
        job_id = service.ask("jobs", **ENDLESS)["id"]
        worker = freeze_worker(service, job_id, mid_checkpoint=True)
        step = service.job(job_id)["checkpoint_step"]

        wait_until(lambda: service.job(job_id)["checkpoint_step"] > step)

        assert is_gone(worker)


def test_random_kills_lose_no_job(tmp_path):
    kills, _, retries = faults.run(tmp_path, kills=8, seed=3)

    assert len(kills) > 1
    assert retries > 0


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    """A service with a disk of 48 MiB, and 1 GiB of memory for a job."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs `unshare`, and leave to mount a small disk in a namespace")
    disk = tmp_path_factory.mktemp("disk")
    on_the_disk = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=48m disk "$0" && exec "$@"', disk)
    settings = {"checkpoint_seconds": 0.1, "max_job_memory_bytes": 2**30}
    with running(disk, (*on_the_disk, MODELMATH, "serve"), **settings) as service:
        service.data_dir = Path(f"/proc/{service.process.pid}/root{disk}")
        yield service


def test_a_job_that_runs_out_of_memory_or_disk_fails_alone(cramped):
    def wide(units):
        return ENDLESS | {"network": [{"type": "linear", "out_features": units}, "linear"], "batch_size": 8}

    bodies = (wide(30_000_000), wide(800_000), ENDLESS | {"epochs": 2})
    jobs = [cramped.finish(job["id"]) for job in [cramped.ask("jobs", **body) for body in bodies]]

    assert [(job["attempts"], job["error"] and job["error"]["code"]) for job in jobs] == [
        (1, "out_of_memory"),
        (1, "out_of_disk"),
        (1, None),
    ]
    assert cramped.ask(f"jobs/{jobs[2]['id']}/evaluate", dataset="iris")["rows"] == 150
    wait_until(lambda: [folder.name for folder in cramped.data_dir.glob("jobs/*")] == [jobs[2]["id"]])
    assert "Traceback" not in cramped.log_path.read_text()


def test_uploads_leave_the_database_room_to_delete_them(cramped):
    file, kept = npz(x=np.random.default_rng(0).normal(size=(100, 10_000))), []
    for _ in range(20):
        before, response = set(cramped.data_dir.glob("datasets/*")), cramped.post("/v1/datasets", files={"file": file})
        if response.status_code != 201:
            break
        kept.append(response.json()["id"])

    assert (response.status_code, set(cramped.data_dir.glob("datasets/*"))) == (507, before)
    assert "disk is full" in response.json()["detail"]
    assert cramped.delete(f"/v1/datasets/{kept.pop()}").status_code == 204
    for dataset in (*kept, cramped.upload(file=file)["id"]):
        cramped.delete(f"/v1/datasets/{dataset}").raise_for_status()


def test_the_service_outlasts_a_disk_that_another_program_fills_for_a_while(cramped):
    filler, accepted = cramped.data_dir / "filler", []
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(48 * 2**20))

    # The database's log has some room of its own, which long specs use up.
    while (response := cramped.post("/v1/jobs", json=ENDLESS | {"network": ["relu"] * 2000 + ["linear"]})).is_success:
        accepted.append(response.json()["id"])
    filler.unlink()

    assert response.status_code == 507
    for job_id in reversed(accepted):
        cramped.post(f"/v1/jobs/{job_id}/cancel")
    assert {cramped.job(job_id)["status"] for job_id in accepted} <= {"cancelled", "failed"}
    cramped.train(**ENDLESS | {"epochs": 1})
