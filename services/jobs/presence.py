"""Which services use a data folder now. Each holds a lock on a file there, which the system frees when it dies."""

import fcntl
from contextlib import suppress
from pathlib import Path

from ulid import ULID


class Presence:
    def __init__(self, data_dir: Path) -> None:
        self.name, self._folder = str(ULID()), data_dir / "services"
        self._folder.mkdir(exist_ok=True)
        unlocked = self._folder / f"{self.name}.new"
        self._file = unlocked.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        unlocked.rename(self._path(self.name))

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.lock"

    def is_neighbour(self, name: str) -> bool:
        """Whether a service runs, or ran, on this machine."""
        return self._path(name).exists()

    def dead(self) -> set[str]:
        names = set()
        for path in self._folder.glob("*.lock"):
            with suppress(BlockingIOError, FileNotFoundError), path.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                names.add(path.stem)
        return names

    def forget(self, name: str) -> None:
        self._path(name).unlink(missing_ok=True)

    def close(self) -> None:
        self._file.close()
