"""What a killed or failed upload has written is removed, from a folder and from S3."""

import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from schemas.base import PageQuery
from schemas.datasets import UploadOptions
from schemas.errors import Unavailable
from schemas.limits import Limits
from services.datasets.files import save_upload
from services.jobs import dataset_store
from services.jobs.stores import StoreOptions, Stores
from services.jobs.tables import sweeps
from services.scratch import clear_abandoned_scratch, scratch_file, scratch_folder
from tests.live import npz, wait_until
from tests.services.datasets.files import saved

KILLED_UPLOAD = """
import os, pathlib, signal, sys
from schemas.datasets import UploadOptions
from schemas.limits import Limits
from services.jobs import dataset_store
from services.jobs.stores import StoreOptions, Stores
from services.readers.archives import File
from services.scratch import scratch_file, scratch_folder

dataset_store._register = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
data_dir, storage_url, file = sys.argv[1:]
stores = Stores(pathlib.Path(data_dir), StoreOptions(storage_url=storage_url, lease_seconds=2))
with scratch_file(), scratch_folder():
    stores.datasets.add(File.at(pathlib.Path(file)), None, UploadOptions(), Limits())
"""


@pytest.fixture(params=["folder", "s3"])
def storage_url(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "storage")
    request.getfixturevalue("bucket")
    return f"s3://modelmath/{tmp_path.name}"


@pytest.fixture
def stores(tmp_path, storage_url):
    stores = Stores(tmp_path / "data", StoreOptions(storage_url=storage_url))
    stores.set_up()
    yield stores
    stores.database.close()


@pytest.fixture
def file(tmp_path):
    return saved(tmp_path, "data.npz", npz(x=np.eye(4), y=np.arange(4)))


def marked(stores):
    with stores.database.read() as connection:
        return [mark.folder for mark in connection.execute(sweeps.select())]


def test_a_killed_upload_leaves_nothing_behind(stores, storage_url, file, tmp_path, monkeypatch):
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setenv("TMPDIR", str(spool))
    monkeypatch.setattr(tempfile, "tempdir", str(spool))
    (path := tmp_path / "data.npz").write_bytes(file.read())
    killed = subprocess.run([sys.executable, "-c", KILLED_UPLOAD, stores.data_dir, storage_url, path])
    (folder,), abandoned = marked(stores), set(spool.glob("modelmath-*"))
    assert (killed.returncode, len(stores.storage.keys_in(folder)), len(abandoned)) == (-signal.SIGKILL, 2, 2)

    with scratch_file(), scratch_folder():
        (spool / "modelmath-data").mkdir()
        before = set(spool.iterdir())
        for path in before:
            os.utime(path, (0, 0))
        clear_abandoned_scratch()
        assert set(spool.iterdir()) == before - abandoned
    wait_until(lambda: stores.sweeper.sweep() or not marked(stores))

    assert stores.storage.keys_in(folder) == []


def test_an_upload_that_stalled_past_its_hold_is_refused_rather_than_kept_without_files(stores, file, monkeypatch):
    def save_and_stall(*arguments):
        save_upload(*arguments)
        with stores.database.write() as connection:
            connection.execute(sweeps.update().values(due_at=0))

    kept = stores.datasets.add(file, None, UploadOptions(), Limits())
    monkeypatch.setattr(dataset_store, "save_upload", save_and_stall)
    with pytest.raises(Unavailable):
        stores.datasets.add(file, None, UploadOptions(), Limits())

    (folder,) = marked(stores)
    assert stores.storage.keys_in(folder) == []
    assert [dataset for dataset in stores.datasets.page(PageQuery()).items if not dataset.builtin] == [kept]
    assert stores.datasets.source(kept.id).samples.x.tolist() == np.eye(4).tolist()


def test_removing_a_folder_from_s3_aborts_its_unfinished_writes_only(bucket, tmp_path):
    for folder in ("ds_1", "ds_12"):
        bucket.call_s3("create_multipart_upload", Bucket="modelmath", Key=f"parts/datasets/{folder}/x.npy")

    Stores(tmp_path, StoreOptions(storage_url="s3://modelmath/parts")).storage.remove("datasets/ds_1")

    unfinished = bucket.call_s3("list_multipart_uploads", Bucket="modelmath", Prefix="parts/")["Uploads"]
    assert [upload["Key"] for upload in unfinished] == ["parts/datasets/ds_12/x.npy"]
