"""Two replicas on PostgreSQL, Ray and S3."""

from contextlib import suppress
from io import BytesIO
from zipfile import ZipFile

import numpy as np
import psutil
import pytest
import torch

from tests.live import CRAWL, npz, running, wait_until
from tests.servers import ray_server
from tests.stored.make_folder import CORPUS, ROWS, images, table

pytestmark = pytest.mark.ray

ENDLESS = {"dataset": "iris", "epochs": 1_000_000}


@pytest.fixture(scope="module")
def ray(s3):
    with ray_server(s3.environment) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def replica(tmp_path_factory, postgres, ray):
    """Starts a replica. Each has a data folder of its own, as on a machine of its own."""
    settings = {"database_url": postgres.new_database(), "storage_url": "s3://modelmath/team", "executor": "ray"}
    settings |= {"ray_address": ray.address, "checkpoint_seconds": CRAWL, "environment": ray.environment}
    return lambda: running(tmp_path_factory.mktemp("replica"), **settings)


@pytest.fixture(scope="module")
def api(replica):
    with replica() as service:
        yield service


@pytest.fixture(scope="module")
def other(replica):
    with replica() as service:
        yield service


def test_twenty_jobs_finish_while_a_replica_and_workers_are_killed(api, other, replica, ray, bucket):
    x = np.random.default_rng(0).normal(size=(400, 5))
    with replica() as doomed:
        dataset = doomed.upload_arrays(x=x, y=x[:, 0] > x[:, 1])
        short = {"dataset": dataset, "device": "cpu", "epochs": 1, "batch_size": 128}
        long = short | {"epochs": 40, "optimizer": {"type": "adam", "lr": 0.01}}
        bodies, ids = [short, short, short, long] * 2 + [short] * 11 + [long], []
        for number, body in enumerate(bodies):
            ids.append((api, doomed)[number % 2].ask("jobs", **body)["id"])
            if number in (3, 7):
                wait_until(lambda: api.job(ids[-1])["checkpoint_step"])
                for trainer in ray.trainers():
                    with suppress(psutil.NoSuchProcess):
                        trainer.kill()
        doomed.process.kill()

    jobs = [api.finish(job_id) for job_id in ids]

    assert [job["status"] for job in jobs] == ["succeeded"] * 20
    assert min(jobs[3]["attempts"], jobs[7]["attempts"]) > jobs[19]["attempts"] == 1
    wait_until(lambda: len(bucket.find("modelmath/team/jobs")) == 20 and not ray.trainers())
    models = {bucket.cat_file(bucket.ls(f"modelmath/team/jobs/{job_id}")[0]) for job_id in ids}
    assert len(models) == 2  # one for each number of epochs, whether or not it was disturbed
    for job, body in zip(jobs, bodies, strict=True):
        events = other.events(job["id"])
        assert (other.job(job["id"]), events) == (job, api.events(job["id"]))
        assert [data.get("status") for _, _, data in events].count("succeeded") == 1
        assert [epoch["epoch"] for epoch in other.epochs(job["id"])] == list(range(1, body["epochs"] + 1))
    assert other.ask(f"jobs/{ids[3]}/evaluate", dataset=dataset)["accuracy"] > 0.9
    other.delete(f"/v1/jobs/{ids[0]}").raise_for_status()
    other.delete(f"/v1/datasets/{dataset}").raise_for_status()
    assert [key for key in bucket.find("modelmath/team") if ids[0] in key or dataset in key] == []


def test_either_replica_uses_what_the_other_was_sent(api, other):
    random = np.random.default_rng(0)
    prices, pictures = ("prices.csv", table(random)), ("pictures.zip", images(random))
    datasets = [api.upload(file=file)["id"] for file in (prices, pictures, ("fox.txt", CORPUS))]
    extras = [{"target": "price"}, {}, {"context_length": 8}]
    on_table, on_images, on_text = (
        other.train(dataset=dataset, epochs=1, device="cpu", **extra)["id"]
        for dataset, extra in zip(datasets, extras, strict=True)
    )

    def replies(service):
        return [
            service.ask(f"jobs/{on_table}/predict", rows=ROWS),
            service.post(f"/v1/jobs/{on_table}/predict", files={"file": prices}).raise_for_status().json(),
            service.ask(f"jobs/{on_images}/predict", dataset=datasets[1]),
            service.ask(f"jobs/{on_text}/generate", prompt="the", length=5),
            service.ask(f"jobs/{on_text}/evaluate", dataset=datasets[2]),
            service.get(f"/v1/jobs/{on_images}/export").raise_for_status().content,
            ZipFile(BytesIO(service.get(f"/v1/jobs/{on_table}/export?format=python").content)).namelist(),
        ]

    assert replies(other) == replies(api)


def test_ray_places_jobs_by_their_gpus(api):
    holder = api.ask("jobs", **ENDLESS)["id"]  # `auto` takes the only GPU
    api.wait_for_progress(holder)
    waiting = api.ask("jobs", dataset="iris", epochs=1, device="cuda")["id"]

    api.train(dataset="iris", epochs=1, device="cpu")

    devices = api.get("/v1/devices").json()["items"]
    assert [(device["kind"], device["jobs"]) for device in devices] == [("cpu", []), ("cuda", [holder])]
    assert api.job(waiting)["status"] == "queued"
    assert api.refusal("jobs", dataset="iris", device="cuda:0")[0] == "/device"
    assert api.ask(f"jobs/{holder}/pause")["status"] == "paused"
    placed = api.finish(waiting)
    assert placed["attempts"] == 1
    assert placed["status"] == "succeeded" if torch.cuda.is_available() else placed["error"]["code"] == "device_missing"
    api.ask(f"jobs/{holder}/cancel")


def test_a_job_rides_out_restarts_of_the_database_and_the_storage(api, postgres, s3, ray):
    def wait_for_a_checkpoint():
        step = api.job(job_id)["checkpoint_step"]
        wait_until(lambda: api.job(job_id)["checkpoint_step"] != step)

    job_id, file = api.ask("jobs", **ENDLESS, device="cpu")["id"], npz(x=np.eye(4))
    wait_for_a_checkpoint()

    with postgres.away():
        replies = [api.get(path) for path in ("/readyz", f"/v1/jobs/{job_id}", "/healthz")]
        wait_until(lambda: "could not do its round" in api.log_path.read_text())
    wait_for_a_checkpoint()
    with s3.away():
        replies.append(api.post("/v1/datasets", files={"file": file}))
    wait_for_a_checkpoint()

    assert [reply.status_code for reply in replies] == [503, 503, 200, 503]
    assert api.upload(file=file)["rows"] == 4
    assert api.ask(f"jobs/{job_id}/cancel")["attempts"] == 1
    assert postgres.password not in api.log_path.read_text() + replies[1].text
    wait_until(lambda: not ray.trainers())
