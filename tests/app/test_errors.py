import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from services.catalog import whole_catalog
from tests.test_cases import CASES

JSON_PATHS = ["/v1/activations/evaluate", "/v1/layers/evaluate", "/v1/jobs"]


def assert_problem(response, status):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json().keys() >= {"type", "title", "status", "detail"}
    assert response.json()["status"] == status
    assert ("errors" in response.json()) == (status == 422)


@pytest.mark.parametrize("path", JSON_PATHS)
@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"input": [1,\n 2', "line 2"),
        (b"{'input': 1}", "column 2"),
        (b"", "no body"),
        (b"[1]", "JSON object"),
        (b"null", "JSON object"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b'{"a": "\\ud800"}', "valid JSON"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b"[" * 200_000, "recursion limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_malformed_json_is_a_problem_that_says_where(service, path, body, words):
    response = service.post(path, content=body)

    assert_problem(response, 422)
    assert words in response.json()["detail"]


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/nothing", 404),
        ("GET", "/v1/activations/evaluate", 405),
        ("GET", "/v1/jobs/nothing", 404),
        ("GET", "/v1/jobs/nothing/events", 404),
        ("GET", "/v1/jobs/nothing/metrics", 404),
        ("POST", "/v1/jobs/nothing/cancel", 404),
        ("GET", "/v1/datasets/%00", 404),
        ("GET", "/v1/jobs?limit=0", 422),
        ("GET", "/v1/datasets?after=x", 422),
        ("POST", "/v1/datasets", 422),
    ],
)
def test_every_other_refusal_is_a_problem_too(service, method, path, status):
    assert_problem(service.request(method, path), status)


def test_all_faults_of_a_request_are_listed(service):
    response = service.post("/v1/losses/evaluate", json={"loss": "nope", "input": [None]})

    assert [error["pointer"] for error in response.json()["errors"]] == ["/loss", "/input", "/target"]


ODD_VALUES = [
    *(None, True, "", "x", "NaN", "same", "float16", "bfloat16", [], [[]], [0], [[0, 0]], [1, 2, 3], {}, {"type": 1}),
    *(0, -1, 1, 2, 7, 0.5, 1e-320, 1e308, -1e308, 2**20, 2**31, 2**64, float("nan"), float("inf")),
]


GOOD_REQUESTS = [case for case in CASES if case["status"] == 200] + [
    entry.example.model_dump() for entries in whole_catalog().values() for entry in entries
]


def places(value):
    """Every container in a body, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield value, key
            yield from places(value[key])


@settings(max_examples=settings().max_examples * 25)
@given(case=st.sampled_from(GOOD_REQUESTS), data=st.data())
def test_no_change_to_a_good_request_gives_a_500(service, case, data):
    body = copy.deepcopy(case["body"]) | service.post(case["path"], json=case["body"]).json().get("spec", {})
    if "input" in body or "start" in body:
        body["dtype"] = "float64"
    for _ in range(data.draw(st.integers(1, 2))):
        container, key = data.draw(st.sampled_from(list(places(body))))
        container[key] = copy.deepcopy(data.draw(st.sampled_from(ODD_VALUES)))

    response = service.post(case["path"], content=json.dumps(body))

    if response.status_code != 200:
        assert_problem(response, 422)
