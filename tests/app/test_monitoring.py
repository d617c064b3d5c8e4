import asyncio
import json
import re

import httpx
import pytest
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families

from app.monitoring import monitor
from tests.app.conftest import KEY
from tests.live import wait_until

WITH_KEY = {"Authorization": f"Bearer {KEY}"}
RELU = {"activation": "relu", "input": 1}
COUNT = "modelmath_request_duration_seconds_count"


def scrape(service, name):
    """The samples of a metric, by the values of their labels in alphabetical order of the labels."""
    families = text_string_to_metric_families(service.get("/metrics", headers=WITH_KEY).text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {tuple(value for _, value in sorted(sample.labels.items())): sample.value for sample in samples}


def logged(service, request_id):
    def find():
        records = map(json.loads, service.log_path.read_text().splitlines())
        return [record for record in records if record.get("request_id") == request_id]

    return wait_until(find)


@pytest.mark.parametrize("path", ["/v1/activations/evaluate", "/v1/layers/evaluate", "/v1/jobs", "/v1/nothing"])
@pytest.mark.parametrize("key", [WITH_KEY, {}], ids=["with key", "without"])
def test_a_refusal_has_one_id_in_its_header_its_body_and_the_log(locked, path, key):
    response = locked.post(path, json={}, headers=key)

    assert response.json()["request_id"] == response.headers["x-request-id"]
    (record,) = logged(locked, response.headers["x-request-id"])
    assert (record["level"], record["path"], record["status"]) == ("warning", path, response.status_code)


def test_a_sane_id_is_kept(locked):
    given = "9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d"

    response = locked.post("/v1/activations/evaluate", json=RELU, headers=WITH_KEY | {"X-Request-ID": given})

    assert response.headers["x-request-id"] == given
    assert logged(locked, given)[0]["status"] == 200


def test_any_other_id_is_replaced_by_a_new_one(service):
    odd = [b"", b"x" * 129, b'a" level="error', b"<b>", "é".encode()]

    made = {service.get("/healthz", headers={b"X-Request-ID": given}).headers["x-request-id"] for given in odd}

    assert len(made) == len(odd)
    assert all(re.fullmatch("[0-9a-f]{16}", request_id) for request_id in made)


def test_by_default_only_refusals_are_logged(service):
    answered, refused = (service.get(path).headers["x-request-id"] for path in ("/v1/jobs", "/v1/nothing"))

    wait_until(lambda: refused in service.log_path.read_text())
    assert answered not in service.log_path.read_text()


def test_the_log_is_all_json_and_never_holds_the_key(locked):
    locked.get(f"/v1/jobs?key={KEY}", headers={"X-Request-ID": KEY, "Authorization": KEY})
    response = locked.get(f"/v1/jobs/{KEY}%0A%1B[2J", headers=WITH_KEY)

    assert logged(locked, response.headers["x-request-id"])[0]["path"] == "/v1/jobs/***\n\x1b[2J"
    assert KEY not in locked.log_path.read_text()
    assert "Uvicorn running" in locked.log_path.read_text()


def test_an_unexpected_error_is_a_problem_whose_id_leads_to_the_traceback(caplog):
    app = FastAPI()
    app.get("/fail")(lambda: 1 / 0)
    monitor(app)

    response = asyncio.run(httpx.AsyncClient(transport=httpx.ASGITransport(app)).get("http://localhost/fail"))

    assert (response.status_code, response.headers["content-type"]) == (500, "application/problem+json")
    assert response.json()["request_id"] == response.headers["x-request-id"]
    assert "ZeroDivisionError" in caplog.text
    assert "ZeroDivisionError" not in response.text


def test_requests_are_counted_by_route_template_whatever_clients_send(locked):
    before = scrape(locked, COUNT)
    for number in range(3):
        locked.post("/v1/activations/evaluate", json=RELU, headers=WITH_KEY)
        locked.get(f"/v1/jobs/job_{number}/events", headers=WITH_KEY)
        locked.get(f"/v1/nothing/{number}", headers=WITH_KEY)
        locked.request("PURGE", f"/v1/jobs/job_{number}")

    after = scrape(locked, COUNT)

    assert {
        labels: count - before.get(labels, 0) for labels, count in after.items() if count != before.get(labels)
    } == {
        ("GET", "/metrics", "200"): 1,
        ("POST", "/v1/activations/evaluate", "200"): 3,
        ("GET", "/v1/jobs/{job_id}/events", "404"): 3,
        ("GET", "other", "404"): 3,
        ("other", "other", "401"): 3,
    }


def test_jobs_are_counted_by_status(locked):
    before = scrape(locked, "modelmath_jobs")
    job = locked.post("/v1/jobs", json={"dataset": "iris", "epochs": 1}, headers=WITH_KEY).json()
    locked.get(f"/v1/jobs/{job['id']}/events", headers=WITH_KEY)

    assert scrape(locked, "modelmath_jobs") == before | {("succeeded",): before["succeeded",] + 1}
    assert before["running",] == 0
    assert scrape(locked, "modelmath_database_up") == {(): 1}
