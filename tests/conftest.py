import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.live import running

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=400)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One real server for all the tests that don't need their own."""
    with running(tmp_path_factory.mktemp("data")) as shared:
        yield shared


@pytest.fixture(scope="session")
def digits_job(service):
    return service.train(dataset="digits", device="cpu")
