import tempfile
from pathlib import Path

import pytest
import s3fs
import torch
from hypothesis import HealthCheck, settings

from tests.live import running
from tests.servers import S3, Postgres

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=400)
settings.register_profile("fuzz", settings.get_profile("thorough"), max_examples=10_000)  # for tests/fuzz
settings.load_profile("seeded")


NO_GPU = "needs a CUDA device"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail the tests that would skip, but for want of a GPU.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and NO_GPU not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"--no-skips forbids this: {report.longrepr}"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip(NO_GPU)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One real server for all the tests that don't need their own."""
    with running(tmp_path_factory.mktemp("data")) as shared:
        yield shared


@pytest.fixture(scope="session")
def digits_job(service):
    return service.train(dataset="digits", device="cpu")


@pytest.fixture(scope="session")
def postgres():
    # As root, it runs as a user who can't enter pytest's own folders.
    with tempfile.TemporaryDirectory() as folder, Postgres(Path(folder)) as server:
        yield server


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3, monkeypatch):
    """Points this process at the S3 server, and gives a client for it."""
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    return s3fs.S3FileSystem(use_listings_cache=False)
