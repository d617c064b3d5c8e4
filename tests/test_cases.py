"""Worked requests with their right answers. `expect` maps JSON pointers into the reply to their values."""

import json
from pathlib import Path

import pytest

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


def approximately(expected):
    if isinstance(expected, list):
        return [approximately(item) for item in expected]
    return pytest.approx(expected, rel=1e-9, abs=1e-12) if isinstance(expected, int | float) else expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(service, case):
    response = service.post(case["path"], json=case["body"])

    assert response.status_code == case["status"], response.text
    for pointer, expected in case["expect"].items():
        value = response.json()
        for part in pointer.split("/")[1:]:
            value = value[int(part) if isinstance(value, list) else part]
        assert value == approximately(expected), pointer


@pytest.mark.parametrize("case", [case for case in CASES if case["status"] == 200], ids=lambda case: case["name"])
def test_the_echoed_spec_is_valid_input_with_the_same_answer(service, case):
    reply = service.post(case["path"], json=case["body"]).json()

    assert service.post(case["path"], json=case["body"] | reply.get("spec", {})).json() == reply
