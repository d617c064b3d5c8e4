"""An upload's whole way, without a server: read, stored, read back, and made into a job's inputs."""

import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from schemas.datasets import Dataset, UploadOptions
from schemas.errors import InvalidInput, TooLarge
from schemas.limits import MIB, Limits
from schemas.training import JobRequest
from services.datasets.encoding import encode_dataset
from services.datasets.files import Source, save_data
from services.datasets.uploads import read_upload
from services.storage import FolderStorage
from services.training.problems import pose
from services.training.resolve import resolve
from tests.services.datasets.files import saved

LIMITS = Limits(max_dataset_bytes=16 * MIB)


def take_in(content, name, labels=None, **options):
    """The dataset, or None if it is refused. Any other error is a fault."""
    with tempfile.TemporaryDirectory() as folder:
        upload, storage = saved(folder, name, content), FolderStorage(Path(folder))
        try:
            contents, data = read_upload(
                upload, labels and saved(folder, "labels", labels), UploadOptions(**options), LIMITS
            )
        except (InvalidInput, TooLarge) as refusal:
            refusal.detail.encode()
            return None
        described = Dataset(id="ds", name="data", builtin=False, created_at=datetime.now(UTC), **dict(contents))
        dataset = Dataset.model_validate_json(described.model_dump_json())
        save_data(storage, dataset, data, upload.path)

        source = Source(dataset, storage)
        job = JobRequest(dataset="ds", target=dataset.columns[-1].name if dataset.columns else None)
        with suppress(InvalidInput):
            codes = encode_dataset(source, pose(resolve(job, source, None, LIMITS).spec, source).inputs, LIMITS)
            assert dataset.kind == "text" or len(codes) == dataset.rows
    return dataset
