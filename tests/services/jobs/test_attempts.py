"""Placement and fencing, on a real database with GPUs that are only names."""

import time
from unittest.mock import Mock

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from schemas.jobs import JobError
from schemas.limits import Limits
from schemas.training import JobRequest, Progress
from services.jobs import job_store
from services.jobs.attempts import Superseded
from services.jobs.dispatcher import Dispatcher
from services.jobs.stores import Stores
from services.jobs.tables import metadata

GPUS = ["cuda:0", "cuda:1"]


@pytest.fixture
def stores(tmp_path, monkeypatch):
    monkeypatch.setattr(job_store, "find_gpus", lambda: GPUS)
    stores = Stores(tmp_path)
    stores.set_up()
    yield stores
    stores.database.close()


def queue(stores, *devices):
    resolved = [stores.jobs.resolve(JobRequest(dataset="iris", device=device), Limits()) for device in devices]
    return [stores.jobs.create(job, Limits()).id for job in resolved]


def claim_all(stores, gpus=GPUS):
    return list(iter(lambda: stores.attempts.claim(gpus, busy=()), None))


def test_the_migrations_make_the_tables_that_the_code_uses(stores):
    with stores.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_each_gpu_runs_one_job_and_auto_waits_for_one(stores):
    jobs = queue(stores, "auto", "cuda:0", "cuda", "auto", "cpu")

    running = claim_all(stores)

    assert [(attempt.job_id, attempt.device) for attempt in running] == [
        (jobs[0], "cuda:0"),
        (jobs[2], "cuda:1"),
        (jobs[4], "cpu"),
    ]
    stores.jobs.cancel(jobs[2])
    assert stores.attempts.claim(GPUS, busy={"cuda:1"}) is None  # its process hasn't ended yet
    assert [(attempt.job_id, attempt.device) for attempt in claim_all(stores)] == [(jobs[3], "cuda:1")]


def test_a_job_whose_gpu_has_gone_fails_instead_of_waiting_forever(stores):
    (job_id,) = queue(stores, "cuda:1")

    assert claim_all(stores, gpus=[]) == []
    assert stores.jobs.get(job_id).error.code == "device_missing"


def test_a_replaced_attempt_can_write_nothing(stores):
    (job_id,) = queue(stores, "cpu")
    (stale,) = claim_all(stores)
    stores.attempts.requeue(stale, lost=True)
    claim_all(stores)
    before = stores.jobs.get(job_id)

    with pytest.raises(Superseded):
        stores.attempts.report(stale, [], Progress(step=9))
    with pytest.raises(Superseded):
        stores.attempts.fail(stale, JobError(code="late", detail=""))

    assert stores.jobs.get(job_id) == before


def test_a_requeued_job_may_take_another_gpu(stores):
    (job_id,) = queue(stores, "auto")
    (first,) = claim_all(stores)
    stores.attempts.settle(first, {"device": first.device})
    assert stores.jobs.get(job_id).spec.device == "cuda:0"

    stores.attempts.requeue(first, lost=True)

    assert stores.attempts.claim(GPUS, busy={"cuda:0"}).device == "cuda:1"


def test_a_lease_that_ran_out_while_the_machine_slept_can_be_renewed(stores, monkeypatch):
    (job_id,) = queue(stores, "cpu")
    (attempt,) = claim_all(stores)
    executor = Mock(started=lambda: {attempt: True})
    dispatcher, woke = Dispatcher(stores.attempts, executor, GPUS), time.time() + 3600

    for seconds, attempts in [(0, 1), (3, 1), (6, 2)]:
        monkeypatch.setattr(time, "time", lambda seconds=seconds: woke + seconds)
        dispatcher.tick()
        assert stores.jobs.get(job_id).attempts == attempts

    executor.stop.assert_called_once_with(attempt)


def test_clean_restarts_use_up_no_retries(stores):
    (job_id,) = queue(stores, "cpu")

    for _ in range(6):
        stores.attempts.requeue(*claim_all(stores), lost=False)

    assert stores.jobs.get(job_id).status == "queued"
