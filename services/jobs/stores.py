"""All that a service keeps."""

from dataclasses import dataclass, field
from pathlib import Path

from schemas.limits import GIB
from services.jobs.attempts import Attempts
from services.jobs.database import open_database
from services.jobs.dataset_store import DatasetStore
from services.jobs.job_store import JobStore
from services.jobs.sweeper import Sweeper
from services.storage import open_storage


@dataclass(frozen=True)
class StoreOptions:
    """Without URLs, everything is kept in the data folder."""

    database_url: str | None = field(default=None, repr=False)
    storage_url: str | None = None
    cache_bytes: int = GIB
    lease_seconds: float = 15


class Stores:
    """One process's view of the database and the files. Opening it touches nothing; it connects on first use."""

    def __init__(self, data_dir: Path, options: StoreOptions = StoreOptions()) -> None:
        self.data_dir = data_dir
        self.database = open_database(options.database_url, data_dir)
        self.storage = open_storage(options.storage_url, data_dir, options.cache_bytes)
        self.sweeper = Sweeper(self.database, self.storage, hold_seconds=4 * options.lease_seconds)
        self.datasets = DatasetStore(self.database, self.storage, self.sweeper)
        self.jobs = JobStore(self.database, self.storage, self.datasets)
        self.attempts = Attempts(self.database, options.lease_seconds)

    def set_up(self) -> None:
        """Create everything, or bring it up to date. Several processes may do so at once."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self.database.setting_up():
            self.database.migrate()
            self.datasets.add_builtins()
