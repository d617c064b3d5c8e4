from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.live import is_gone, running, wait_until

ENDLESS = {"dataset": "iris", "epochs": 1_000_000, "device": "cpu"}


def test_a_job_runs_from_202_to_succeeded(service):
    response = service.post("/v1/jobs", json={"dataset": "iris", "epochs": 4, "name": "<b>first</b>", "device": "cpu"})
    assert (response.status_code, response.json()["status"]) == (202, "queued")

    job = service.finish(response.json()["id"])

    assert job == service.get(response.headers["location"]).json() == service.get("/v1/jobs").json()["items"][0]
    assert (job["status"], job["attempts"], job["error"], job["spec"]["name"]) == ("succeeded", 1, None, "<b>first</b>")
    assert (job["spec"]["precision"], job["spec"]["threads"]) == ("float32", 1)
    assert (job["progress"]["epoch"], job["progress"]["step"]) == (4, 4 * job["summary"]["steps_per_epoch"])
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]
    assert job["metrics"] == min(service.epochs(job["id"]), key=lambda epoch: epoch["validation_loss"])


def test_events_are_typed_stored_and_resumable(service, digits_job):
    stream = service.events(digits_job["id"])

    assert [number for number, _, _ in stream] == list(range(1, len(stream) + 1))
    assert [data["status"] for _, kind, data in stream if kind == "status"] == ["queued", "running", "succeeded"]
    assert [data for _, kind, data in stream if kind == "epoch"] == service.epochs(digits_job["id"])
    assert {kind for _, kind, _ in stream} == {"status", "progress", "epoch"}
    assert service.events(digits_job["id"], **{"Last-Event-ID": "3"}) == stream[3:]


def test_a_job_uses_the_rates_that_were_simulated(service):
    schedule = {"type": "cosine", "warmup": 2, "warmup_start_factor": 0.1}
    job = service.train(dataset="iris", optimizer={"type": "momentum", "lr": 0.1}, schedule=schedule, epochs=6)
    steps = job["summary"]["steps_per_epoch"]

    simulated = service.ask("schedules/simulate", schedule=schedule, lr=0.1, steps=6 * steps, steps_per_epoch=steps)

    assert [epoch["lr"] for epoch in service.epochs(job["id"])] == simulated["lr"][::steps]
    assert job["spec"]["schedule"] == simulated["spec"]["schedule"]


def test_a_plateau_follows_the_validation_loss(service):
    schedule = {"type": "plateau", "patience": 0, "threshold": 0.2}
    job = service.train(dataset="iris", optimizer={"type": "adam", "lr": 0.01}, schedule=schedule, epochs=8)
    rates, losses = zip(*((epoch["lr"], epoch["validation_loss"]) for epoch in service.epochs(job["id"])), strict=True)

    assert list(rates) == service.ask("schedules/simulate", schedule=schedule, lr=0.01, steps=8, metrics=losses)["lr"]
    assert rates[-1] < rates[0]


def test_the_seed_alone_decides_the_result(service):
    first, again, other = (service.train(dataset="digits", epochs=1, seed=seed, device="cpu") for seed in (1, 1, 2))

    assert (
        first["metrics"]["validation_loss"]
        == again["metrics"]["validation_loss"]
        != other["metrics"]["validation_loss"]
    )


def test_a_last_batch_of_one_does_not_crash_batch_norm(service):
    job = service.train(dataset="iris", network=["batch_norm", "linear"], validation=0, batch_size=149, epochs=1)

    assert (job["summary"]["steps_per_epoch"], job["metrics"]["validation_loss"]) == (1, None)


@pytest.mark.parametrize("body", [{"dataset": "diabetes"}, {"dataset": "moons", "loss": "bce"}])
def test_a_diverging_job_fails_with_the_step_and_a_hint(service, body):
    job = service.finish(service.ask("jobs", optimizer={"type": "sgd", "lr": 1e30}, **body)["id"])

    assert (job["status"], job["error"]["code"], job["attempts"]) == ("failed", "diverged", 1)
    assert "at step " in job["error"]["detail"]
    assert "`lr`" in job["error"]["detail"]
    assert service.post(f"/v1/jobs/{job['id']}/predict", json={"dataset": "diabetes"}).status_code == 409


def test_cancelling_frees_the_device_and_the_dataset(service):
    dataset = service.upload_arrays(x=np.arange(50.0), y=np.arange(50) % 2)
    first = service.ask("jobs", **ENDLESS | {"dataset": dataset})["id"]
    service.wait_for_progress(first)
    worker = service.workers()[0]
    second, third = service.ask("jobs", **ENDLESS)["id"], service.ask("jobs", **ENDLESS | {"epochs": 1})["id"]

    assert service.job(second)["status"] == "queued"
    assert service.delete(f"/v1/datasets/{dataset}").status_code == 409
    assert service.delete(f"/v1/jobs/{first}").status_code == 409
    assert [service.ask(f"jobs/{job}/cancel")["status"] for job in (second, first)] == ["cancelled"] * 2

    assert service.finish(third)["status"] == "succeeded"
    assert is_gone(worker)
    assert [service.job(job)["attempts"] for job in (first, second)] == [1, 0]
    assert service.post(f"/v1/jobs/{first}/cancel").status_code == 409
    assert service.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert service.delete(f"/v1/jobs/{third}").status_code == 204
    assert service.get(f"/v1/jobs/{third}").status_code == 404


def test_pausing_frees_the_device_and_keeps_the_dataset_and_the_stream(service):
    dataset = service.upload_arrays(x=np.arange(50.0), y=np.arange(50) % 2)
    first, second = (service.ask("jobs", **ENDLESS | {"dataset": dataset})["id"] for _ in range(2))
    service.wait_for_progress(first)
    with ThreadPoolExecutor() as threads:
        stream = threads.submit(service.events, first)

        assert service.post(f"/v1/jobs/{first}/resume").status_code == 409
        held, paused = service.ask(f"jobs/{second}/pause"), service.ask(f"jobs/{first}/pause")

        assert [(job["status"], job["attempts"]) for job in (held, paused)] == [("paused", 0), ("paused", 1)]
        assert paused["checkpoint_step"] == paused["progress"]["step"] > 0
        service.train(**ENDLESS | {"epochs": 1})
        assert service.job(first) == paused
        assert service.post(f"/v1/jobs/{first}/pause").status_code == 409
        assert service.delete(f"/v1/jobs/{first}").status_code == 409
        assert service.delete(f"/v1/datasets/{dataset}").status_code == 409

        assert service.ask(f"jobs/{first}/resume")["status"] == "queued"
        assert service.wait_for_progress(first, attempts=2)["progress"]["step"] > paused["progress"]["step"]
        assert [service.ask(f"jobs/{job}/cancel")["status"] for job in (second, first)] == ["cancelled"] * 2

    statuses = [data["status"] for _, kind, data in stream.result() if kind == "status"]
    assert statuses == ["queued", "running", "paused", "queued", "running", "cancelled"]
    assert [service.post(f"/v1/jobs/{first}/{move}").status_code for move in ("pause", "resume")] == [409, 409]
    wait_until(lambda: not (service.data_dir / "jobs" / first).exists())


def test_an_idempotency_key_makes_one_job(service):
    dataset = service.upload_arrays(x=np.arange(50.0), y=np.arange(50) % 2)

    def post(**body):
        return service.post("/v1/jobs", json=body, headers={"Idempotency-Key": "nightly 7"})

    with ThreadPoolExecutor() as threads:
        replies = list(threads.map(lambda _: post(dataset=dataset, epochs=1), range(6)))
    ((status, location),) = {(reply.status_code, reply.headers["location"]) for reply in replies}
    job = service.finish(replies[0].json()["id"])
    service.delete(f"/v1/datasets/{dataset}").raise_for_status()

    assert (status, location) == (202, f"/v1/jobs/{job['id']}")
    assert post(epochs=1, dataset=dataset).json() == job
    (refusal,) = post(dataset=dataset, epochs=2).json()["errors"]
    assert refusal["pointer"] == "/Idempotency-Key"
    assert job["id"] in refusal["detail"]


def test_devices_show_what_runs_on_them(service):
    job_id = service.ask("jobs", **ENDLESS)["id"]
    service.wait_for_progress(job_id)

    busy = service.get("/v1/devices").json()["items"][0]
    service.ask(f"jobs/{job_id}/cancel")

    assert (busy["id"], busy["jobs"], service.get("/v1/devices").json()["items"][0]["jobs"]) == ("cpu", [job_id], [])
    assert 0 < busy["free_memory_bytes"] <= busy["total_memory_bytes"] <= psutil.virtual_memory().total


def test_a_client_that_drops_a_stream_leaves_no_trace_in_the_log(service):
    job_id, logged = service.ask("jobs", **ENDLESS)["id"], len(service.log_path.read_text())
    wait_until(lambda: service.job(job_id)["progress"]["epoch"] > 100)

    for _ in range(20):
        with service.stream("GET", f"/v1/jobs/{job_id}/events") as stream:
            next(stream.iter_bytes())
    service.ask(f"jobs/{job_id}/cancel")

    assert "Traceback" not in service.log_path.read_text()[logged:]


def test_a_job_whose_checkpoint_is_damaged_starts_over_and_says_so(service):
    job_id = service.ask("jobs", **ENDLESS)["id"]
    service.wait_for_progress(job_id)
    service.ask(f"jobs/{job_id}/pause")
    (checkpoint,) = service.data_dir.glob(f"jobs/{job_id}/*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:1000])

    service.ask(f"jobs/{job_id}/resume")
    job = service.wait_for_progress(job_id, attempts=2)
    service.ask(f"jobs/{job_id}/cancel")

    assert [warning["code"] for warning in job["warnings"]] == ["checkpoint_unreadable"]


def test_a_killed_worker_is_replaced_three_times(service):
    job_id = service.ask("jobs", **ENDLESS)["id"]

    for attempt in range(1, 5):
        service.wait_for_progress(job_id, attempt)
        epochs = [epoch["epoch"] for epoch in service.epochs(job_id)]
        assert epochs == list(range(1, len(epochs) + 1))
        service.workers()[0].kill()

    job = service.finish(job_id)
    assert (job["status"], job["error"]["code"], job["attempts"]) == ("failed", "worker_lost", 4)


@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_jobs_and_models_survive_a_restart_and_no_process_does(tmp_path, ending):
    with running(tmp_path, checkpoint_seconds=3600) as service:
        done = service.train(dataset="iris", epochs=1)["id"]
        before = service.ask(f"jobs/{done}/predict", dataset="iris")
        interrupted = service.ask("jobs", **ENDLESS)["id"]
        service.wait_for_progress(interrupted)
        processes = service.descendants()
        if ending == "terminate":  # a supervisor signals the whole tree
            with service.stream("GET", f"/v1/jobs/{interrupted}/events") as stream:
                for process in (*processes, service.process):
                    process.terminate()
                stream.read()
        else:
            service.process.kill()
        wait_until(lambda: all(map(is_gone, processes)))
        assert "Traceback" not in service.log_path.read_text()

    with running(tmp_path, checkpoint_seconds=3600) as service:
        assert service.ask(f"jobs/{done}/predict", dataset="iris") == before
        job = service.wait_for_progress(interrupted, attempts=2)
        assert bool(job["checkpoint_step"]) == (ending == "terminate")


@pytest.mark.gpu
def test_auto_takes_the_gpu_and_its_model_predicts_on_the_cpu(service):
    job = service.train(dataset="digits")

    assert job["spec"]["device"].startswith("cuda:")
    assert service.ask(f"jobs/{job['id']}/evaluate", dataset="digits")["accuracy"] > 0.98
    gpu = next(device for device in service.get("/v1/devices").json()["items"] if device["kind"] == "cuda")
    assert 0 < gpu["free_memory_bytes"] <= gpu["total_memory_bytes"]
