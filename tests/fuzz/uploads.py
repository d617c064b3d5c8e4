"""An upload's whole way, without a server: read, stored, trained on for one step, and predicted."""

import tempfile
from collections import Counter
from functools import wraps
from pathlib import Path

import torch

from schemas.datasets import Dataset, UploadOptions
from schemas.errors import InvalidInput, TooLarge
from schemas.limits import MIB, Limits
from schemas.predictions import PredictRequest
from schemas.training import JobRequest
from services.datasets.files import Source, as_dataset, save_upload
from services.datasets.uploads import read_upload
from services.storage import FolderStorage
from services.training.fit import fit
from services.training.loop import Observer
from services.training.predict import predict
from services.training.resolve import resolve
from tests.services.datasets.files import saved

LIMITS = Limits(max_dataset_bytes=16 * MIB)
ONE_STEP = {"epochs": 1, "batch_size": 2**20, "validation": 0, "device": "cpu", "precision": "float32"}

outcomes = Counter()


class _Silent(Observer):
    pass


def getting_through(read, trained):
    """Fail a property test unless these shares of its uploads were read and trained on. Refusing all is no pass."""

    def decorate(test):
        @wraps(test)
        def counted(**parameters):
            outcomes.clear()
            test(**parameters)
            assert outcomes["read"] >= read * outcomes["sent"] > 0, outcomes
            assert outcomes["trained"] >= trained * outcomes["sent"] > 0, outcomes

        return counted

    return decorate


def _train_and_predict(source):
    dataset = source.dataset
    target = dataset.columns[-1].name if dataset.columns else None
    try:
        job = JobRequest(dataset="ds", target=target, threads=torch.get_num_threads(), **ONE_STEP)
        spec = resolve(job, source, None, LIMITS).spec
    except InvalidInput:  # such as a single class. Once a job is accepted, nothing may go wrong
        return
    model, metrics = fit(spec, source, None, _Silent())
    assert metrics.epoch == 1
    outcomes["trained"] += 1
    if dataset.kind != "text":
        assert len(predict(model, PredictRequest(dataset="ds"), source, LIMITS).predictions) == dataset.rows


def take_in(content, name="upload", labels=None, **options):
    """The dataset, or None if it is refused. Any other error is a fault."""
    outcomes["sent"] += 1
    with tempfile.TemporaryDirectory() as folder:
        file, storage = saved(folder, name, content), FolderStorage(Path(folder))
        try:
            upload = read_upload(file, labels and saved(folder, "labels", labels), UploadOptions(**options), LIMITS)
        except (InvalidInput, TooLarge) as refusal:
            refusal.detail.encode()
            return None
        outcomes["read"] += 1
        dataset = Dataset.model_validate_json(as_dataset("ds", name, upload.contents).model_dump_json())
        save_upload(storage, dataset.id, upload)
        assert dataset.rows > 0
        _train_and_predict(Source(dataset, storage))
    return dataset
