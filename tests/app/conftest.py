import sys

import pytest

from tests.live import running
from tests.test_manual import ROOT

KEY = "open-sesame"


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    """A server with a key, under plain uvicorn, which logs every request. Its client doesn't send the key."""
    command = (sys.executable, "-m", "uvicorn", "app.main:app")
    with running(tmp_path_factory.mktemp("data"), command=command, cwd=ROOT, api_key=f"{KEY}\n") as service:
        yield service
