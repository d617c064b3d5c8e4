import json
import os
import subprocess
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from tests.live import MODELMATH

ENDLESS = ("iris", "--epochs", "1000000", "--device", "cpu")


class Commands:
    """The command line, pointed at a service. It runs in this process unless a test needs a real one."""

    def __init__(self, url):
        self.environment = {"MODELMATH_URL": str(url), "MODELMATH_API_KEY": ""}

    def __call__(self, *arguments, code=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=self.environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)

    @contextmanager
    def process(self, *arguments, output=subprocess.PIPE, **environment):
        environment = {"PATH": os.environ["PATH"], **self.environment, **environment}
        with subprocess.Popen(
            [MODELMATH, *map(str, arguments)], env=environment, stdout=output, stderr=output, text=True
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def on_a_terminal(self, *arguments):
        """All that a successful command writes to a terminal."""
        ours, theirs = os.openpty()
        with self.process(*arguments, output=theirs, TERM="xterm-256color", COLUMNS="120") as process:
            os.close(theirs)
            chunks = []
            with os.fdopen(ours, "rb", buffering=0) as screen, pytest.raises(OSError, match="Input/output"):
                chunks.extend(iter(lambda: screen.read(4096), b""))  # Linux ends a closed terminal with an error
            written = b"".join(chunks).decode()
            assert process.wait() == 0, written
        return written


@pytest.fixture
def modelmath(service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands(service.base_url)


@pytest.fixture
def endless_job(modelmath, service):
    job_id = modelmath("train", *ENDLESS, "--detach").stdout.strip()
    yield job_id
    service.post(f"/v1/jobs/{job_id}/cancel")
