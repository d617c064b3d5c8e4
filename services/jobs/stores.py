"""All that is kept in a data folder."""

from pathlib import Path

from filelock import FileLock

from services.jobs.attempts import Attempts
from services.jobs.database import Database
from services.jobs.dataset_store import DatasetStore
from services.jobs.job_store import JobStore
from services.storage import Storage


class Stores:
    """One process's view of a data folder. Opening it touches nothing; connections are made on first use."""

    def __init__(self, data_dir: Path) -> None:
        self.data_dir = data_dir
        self.database = Database(data_dir / "modelmath.db")
        self.storage = Storage(str(data_dir))
        self.datasets = DatasetStore(self.database, self.storage)
        self.jobs = JobStore(self.database, self.storage)
        self.attempts = Attempts(self.database)

    def set_up(self) -> None:
        """Create the folder, or bring it up to date. Several processes may do so at once."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.data_dir / "setup.lock"):
            self.database.migrate()
            self.datasets.add_builtins()
