"""Placement, fencing and races, on each real database, with GPUs that are only names."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from schemas.base import PageQuery
from schemas.datasets import UploadOptions
from schemas.errors import Busy, Conflict, InvalidInput, NotFound
from schemas.jobs import JobError
from schemas.limits import Limits
from schemas.training import EpochMetrics, JobRequest, Progress
from services.jobs import attempts
from services.jobs.attempts import News, Superseded
from services.jobs.database import clock
from services.jobs.dispatcher import Dispatcher
from services.jobs.job_store import Idempotency
from services.jobs.stores import StoreOptions, Stores
from services.jobs.tables import jobs, metadata, sweeps
from services.jobs.worker import settle_hardware
from tests.live import npz
from tests.services.datasets.files import saved

GPUS = ["cuda:0", "cuda:1"]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def shared_stores(request, tmp_path_factory):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    folder = tmp_path_factory.mktemp("data")
    replicas = [Stores(folder, StoreOptions(url)) for _ in range(3)]
    at_once(*(replica.set_up for replica in replicas))
    yield replicas[0]
    for replica in replicas:
        replica.database.close()


@pytest.fixture
def stores(shared_stores):
    with shared_stores.database.write() as connection:
        connection.execute(jobs.delete())
    return shared_stores


def at_once(*calls, refusals=()):
    """Each call's result, or None if it was refused."""

    def attempt(call):
        with suppress(refusals):
            return call() or True

    with ThreadPoolExecutor(len(calls)) as threads:
        return list(threads.map(attempt, calls))


def resolved(stores, dataset="iris", **options):
    return stores.jobs.resolve(JobRequest(dataset=dataset, **options), Limits())


def queue(stores, *devices):
    return [stores.jobs.create(resolved(stores, device=device), Limits()).id for device in devices]


def claim(stores, gpus=GPUS, busy=(), same_machine=True):
    return stores.attempts.claim("service", gpus, busy, lambda _owner: same_machine)


def claim_all(stores, gpus=GPUS):
    return list(iter(lambda: claim(stores, gpus), None))


def epoch(number, loss=1.0, seconds=1.0):
    return EpochMetrics(epoch=number, train_loss=loss, validation_loss=None, lr=0.1, seconds=seconds)


def test_the_migrations_make_the_tables_that_the_code_uses(stores):
    with stores.database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_each_gpu_runs_one_job_and_auto_waits_for_one(stores):
    ids = queue(stores, "auto", "cuda:0", "cuda", "auto", "cpu")

    running = claim_all(stores)

    assert [(attempt.job_id, attempt.device) for attempt in running] == [
        (ids[0], "cuda:0"),
        (ids[2], "cuda:1"),
        (ids[4], "cpu"),
    ]
    stores.jobs.cancel(ids[2])
    assert claim(stores, busy={"cuda:1"}) is None  # its process hasn't ended yet
    assert [(attempt.job_id, attempt.device) for attempt in claim_all(stores)] == [(ids[3], "cuda:1")]


def test_a_job_whose_gpu_has_gone_fails_instead_of_waiting_forever(stores):
    (job_id,) = queue(stores, "cuda:1")

    assert claim_all(stores, gpus=[]) == []
    assert stores.jobs.get(job_id).error.code == "device_missing"


def test_a_replaced_attempt_can_write_nothing(stores):
    (job_id,) = queue(stores, "cpu")
    (stale,) = claim_all(stores)
    stores.attempts.release(stale, lost=True)
    claim_all(stores)
    before = stores.jobs.get(job_id)

    with pytest.raises(Superseded):
        stores.attempts.report(stale, News([epoch(1)], Progress(step=9), "checkpoint"))
    with pytest.raises(Superseded):
        stores.attempts.succeed(stale, 1, "model")
    with pytest.raises(Superseded):
        stores.attempts.fail(stale, JobError(code="late", detail=""))

    assert stores.jobs.get(job_id) == before


def test_a_requeued_job_may_take_another_gpu(stores):
    (job_id,) = queue(stores, "auto")
    (first,) = claim_all(stores)
    stores.attempts.settle(first, {"device": first.device})
    assert stores.jobs.get(job_id).spec.device == "cuda:0"

    stores.attempts.release(first, lost=True)

    assert claim(stores, busy={"cuda:0"}).device == "cuda:1"


def test_a_lease_that_ran_out_while_the_machine_slept_can_be_renewed(stores, monkeypatch):
    (job_id,) = queue(stores, "cpu")
    (attempt,) = claim_all(stores)
    with stores.database.write() as connection:
        connection.execute(jobs.update().values(lease_until=0))
    executor = Mock(started=lambda: {attempt}, lost=lambda _leases: set(), awaited=lambda _queue: set())
    dispatcher, woke = Dispatcher(stores.attempts, executor), time.time() + 3600

    for seconds, status in [(0, "running"), (3, "running"), (6, "queued")]:
        monkeypatch.setattr(time, "time", lambda seconds=seconds: woke + seconds)
        dispatcher.tick()
        assert (stores.jobs.get(job_id).status, executor.stop.called) == (status, status == "queued")


@pytest.mark.parametrize("shared_stores", ["postgres"], indirect=True)
def test_a_machine_whose_clock_is_ahead_sees_no_expired_lease(stores, monkeypatch):
    queue(stores, "cpu")
    (attempt,) = claim_all(stores)
    ahead = time.time() + 3600

    monkeypatch.setattr(time, "time", lambda: ahead)

    assert not stores.attempts.board().leases[attempt].expired


def test_a_process_has_longer_to_start_than_to_renew_its_lease(stores, monkeypatch):
    queue(stores, "cpu")
    attempt = claim(stores)
    monkeypatch.setattr(attempts, "clock", lambda connection: clock(connection) + 60)
    assert not stores.attempts.board().leases[attempt].expired

    stores.attempts.report(attempt, News())

    monkeypatch.setattr(attempts, "clock", lambda connection: clock(connection) + 80)
    assert stores.attempts.board().leases[attempt].expired


def test_clean_restarts_use_up_no_retries(stores):
    (job_id,) = queue(stores, "cpu")

    for _ in range(6):
        stores.attempts.release(*claim_all(stores), lost=False)

    assert stores.jobs.get(job_id).status == "queued"


def test_retries_are_counted_from_the_last_checkpoint(stores):
    (job_id,) = queue(stores, "cpu")

    for number in range(1, 7):
        assert stores.jobs.get(job_id).status == "queued"
        attempt = claim(stores)
        stores.attempts.report(
            attempt, News(progress=Progress(step=5), checkpoint_key="saved" if number == 3 else None)
        )
        stores.attempts.release(attempt, lost=True)

    assert stores.jobs.get(job_id).error.code == "worker_lost"


def test_a_repeated_epoch_is_stored_once_unless_it_came_out_differently(stores):
    (job_id,) = queue(stores, "cpu")
    attempt = claim(stores)
    stores.attempts.report(attempt, News([epoch(1), epoch(2), epoch(3), epoch(4)]))

    stores.attempts.report(attempt, News([epoch(2, seconds=7), epoch(3, loss=0.5)]))

    assert stores.jobs.metrics(job_id).epochs == [epoch(1), epoch(2), epoch(3, loss=0.5)]
    assert [e.data["epoch"] for e in stores.jobs.events(job_id, 0)[0] if e.kind == "epoch"] == [1, 2, 3, 4, 3]


def test_precision_and_threads_stay_on_the_same_kind_of_device(stores):
    (job_id,) = queue(stores, "auto")
    settled = {"device": "cuda:0", "precision": "bfloat16", "threads": 7}
    stores.attempts.settle(attempt := claim(stores), settled)
    stores.attempts.release(attempt, lost=True)
    assignment = stores.attempts.assignment(job_id)

    assert settle_hardware(assignment, "cuda:1", 2) == settled | {"device": "cuda:1"}
    assert settle_hardware(assignment, "cpu", 2) == {"device": "cpu", "precision": "float32", "threads": 1}


@pytest.mark.parametrize(("resumed", "status"), [(False, "paused"), (True, "queued")])
def test_a_pause_under_way_outlasts_its_worker_and_can_be_taken_back(stores, resumed, status):
    (job_id,) = queue(stores, "cpu")
    attempt = claim(stores)
    assert stores.jobs.pause(job_id).pause_requested
    if resumed:
        stores.jobs.resume(job_id)

    assert stores.attempts.report(attempt, News()) is not resumed
    stores.attempts.release(attempt, lost=True)

    assert (stores.jobs.get(job_id).status, stores.jobs.get(job_id).pause_requested) == (status, False)
    assert {name: count for name, count in stores.jobs.counts().items() if count} == {status: 1}


@pytest.mark.parametrize("status", ["cancelled", "failed", "queued"])
def test_a_job_that_has_stopped_has_no_speed_and_no_time_left(stores, status):
    (job_id,) = queue(stores, "cpu")
    attempt = claim(stores)
    stores.attempts.report(attempt, News(progress=Progress(epoch=2, step=9, samples_per_second=5, seconds_left=60)))

    if status == "cancelled":
        stores.jobs.cancel(job_id)
    elif status == "failed":
        stores.attempts.fail(attempt, JobError(code="diverged", detail="NaN"))
    else:
        stores.attempts.release(attempt, lost=True)

    job = stores.jobs.get(job_id)
    assert (job.status, job.progress) == (status, Progress(epoch=2, step=9))


def test_racing_services_share_out_the_devices_of_their_own_machine_only(stores):
    queue(stores, *["cuda"] * 6)

    claimed = [attempt for attempt in at_once(*[lambda: claim(stores)] * 6) if attempt is not True]

    assert sorted(attempt.device for attempt in claimed) == GPUS
    assert claim(stores, same_machine=False).job_id not in {attempt.job_id for attempt in claimed}


def test_racing_endings_end_a_job_once(stores):
    for job_id in queue(stores, *["cpu"] * 10):
        attempt = claim(stores)
        endings = [
            lambda attempt=attempt: stores.attempts.succeed(attempt, 1, "model"),
            lambda attempt=attempt: stores.attempts.fail(attempt, JobError(code="late", detail="")),
            lambda job_id=job_id: stores.jobs.cancel(job_id),
        ]

        assert sum(map(bool, at_once(*endings, refusals=(Superseded, Conflict)))) == 1
        assert len(stores.jobs.events(job_id, 0)[0]) == 3


def test_racing_requests_respect_a_key_and_the_limit_on_the_queue(stores):
    job, key = resolved(stores), Idempotency("key", "hash")

    made = at_once(*[lambda: stores.jobs.create(job, Limits(), key).id] * 8)
    at_once(*[lambda: stores.jobs.create(job, Limits(max_queued_jobs=3))] * 8, refusals=Busy)

    assert len(set(made)) == 1
    assert stores.jobs.counts()["queued"] == 3


def test_a_dataset_is_either_deleted_or_trained_on(stores, tmp_path):
    file = saved(tmp_path, "data.npz", npz(x=np.arange(50.0), y=np.arange(50) % 2))
    for _ in range(20):
        dataset = stores.datasets.add(file, None, UploadOptions(), Limits())
        job = resolved(stores, dataset.id)
        calls = [
            lambda job=job: stores.jobs.create(job, Limits()),
            lambda job=job: stores.datasets.delete(job.spec.dataset),
        ]

        assert sum(map(bool, at_once(*calls, refusals=(Conflict, InvalidInput)))) == 1


def test_odd_ids_names_and_cursors_are_no_error(stores):
    job = stores.jobs.create(resolved(stores, name="a\0'%s"), Limits())

    assert stores.jobs.page(PageQuery(after="9" * 18)).items[0].spec.name == job.spec.name == "a\0'%s"
    for store in (stores.jobs, stores.datasets):
        with pytest.raises(NotFound):
            store.get("a\0b")


def test_only_marked_files_that_nothing_names_are_swept(stores):
    paused, running = queue(stores, "cuda:0", "cuda:1")
    attempt, _ = claim_all(stores)
    kept = {f"jobs/{paused}/current", f"jobs/{running}/being-written", "datasets/ds_of_another_service/x.npy"}
    litter = {f"jobs/{paused}/half-written", "jobs/job_deleted/model", "datasets/ds_half_uploaded/x.npy"}
    for key in kept | litter:
        with stores.storage.write(key) as file:
            file.write(b"-")
    stores.attempts.report(attempt, News(progress=Progress(), checkpoint_key=f"jobs/{paused}/current"))
    stores.jobs.pause(paused)
    with stores.database.write() as connection:
        connection.execute(sweeps.delete())
    stores.attempts.release(attempt, lost=False)
    for folder in (f"jobs/{running}", "jobs/job_deleted", "datasets/ds_half_uploaded", "datasets/iris"):
        stores.sweeper.mark(folder, 0)
    stores.sweeper.mark("datasets/ds_of_another_service", 3600)

    stores.sweeper.sweep()

    assert {key for key in kept | litter if stores.storage.local_path(key).exists()} == kept
    assert stores.storage.keys_in("datasets/iris")


def test_a_folder_that_cannot_be_cleared_holds_up_no_other(stores):
    for key in ("datasets/ds_a_file_and_no_folder", "datasets/ds_litter/x.npy"):
        with stores.storage.write(key) as file:
            file.write(b"-")
        stores.sweeper.mark(key.removesuffix("/x.npy"), 0)

    stores.sweeper.sweep()

    assert stores.storage.keys_in("datasets/ds_litter") == []
