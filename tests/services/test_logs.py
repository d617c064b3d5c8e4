import json
import logging
import subprocess
import sys

import pytest

from services.logs import LineFormatter

SAYS_TOO_MUCH = """
import logging, os, sys, threading, warnings
from services.logs import set_up_logs

def fail():
    raise ValueError(f"{os.environ['MODELMATH_DATABASE_URL']} {sys.argv[1]}")

set_up_logs()
logging.getLogger("services.x").info("sent %s", os.environ["MODELMATH_API_KEY"], extra={"with": [sys.argv[1]]})
warnings.warn(sys.argv[1])
thread = threading.Thread(target=fail)
thread.start()
thread.join()
fail()
"""


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("postgresql://me:hunter2@db:5432/x", "hunter2"),
        ("postgresql://me:hunter%402%2F@db/x", "hunter@2/"),
        ("postgresql://me@db/x?sslmode=require&password=hunter2", "hunter2"),
    ],
)
def test_records_warnings_and_crashes_are_json_without_secrets(url, password):
    environment = {"MODELMATH_API_KEY": 'sesame"', "MODELMATH_DATABASE_URL": url}

    log = subprocess.run([sys.executable, "-c", SAYS_TOO_MUCH, password], env=environment, capture_output=True).stderr

    records = [json.loads(line) for line in log.splitlines()]
    assert [record["level"] for record in records] == ["info", "warning", "critical", "critical"]
    assert (records[0]["message"], records[0]["with"]) == ("sent ***", "['***']")
    assert "ValueError: postgresql://me" in records[-1]["exception"]
    assert b"hunter" not in log


def test_a_terminal_gets_plain_lines_without_escapes():
    record = logging.makeLogRecord({"levelname": "INFO", "msg": "a\x1b[2Jb", "path": "/名\n\x9b", "status": 404})

    assert LineFormatter(for_terminal=True).format(record)[9:] == 'info    a�[2Jb path="/名\\n�" status=404'
