import asyncio
import os
import re

import httpx
import pytest
from starlette.responses import PlainTextResponse

from app.access import AccessRule
from app.cli.serve import kept_key
from tests.app.conftest import KEY
from tests.live import MODELMATH, running


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Host": "localhost.example.com"}, 403),
        ({"Host": "127.0.0.1.example.com"}, 403),
        ({"Host": "[broken"}, 403),
        ({"X-Forwarded-For": "127.0.0.1"}, 403),
        ({"Forwarded": "for=127.0.0.1"}, 403),
        ({"Origin": "https://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
    ids=str,
)
def test_without_a_key_only_this_machine_gets_in(service, headers, status):
    assert service.get("/v1/jobs", headers=headers).status_code == status
    assert service.get("/healthz", headers=headers).status_code == 200


@pytest.mark.parametrize(("peer", "status"), [("192.0.2.7", 403), ("::ffff:127.0.0.1", 200)])
def test_without_a_key_the_peer_must_be_loopback(peer, status):
    transport = httpx.ASGITransport(AccessRule(PlainTextResponse("in"), key=None), client=(peer, 1))

    response = asyncio.run(httpx.AsyncClient(transport=transport).get("http://localhost/v1/jobs"))

    assert response.status_code == status


@pytest.mark.parametrize(
    ("path", "destination", "status"),
    [("/", "document", 200), ("/docs", "document", 200), ("/", "iframe", 403), ("/v1/jobs", "document", 403)],
)
def test_another_site_may_only_link_to_the_pages(service, path, destination, status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}

    assert service.get(path, headers=headers, follow_redirects=True).status_code == status


@pytest.mark.parametrize("wrong", [None, "Bearer", "Bearer open", KEY, f"Basic {KEY}", f"Bearer {KEY}x"])
@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/v1/jobs"), ("GET", "/metrics"), ("POST", "/v1/activations/evaluate")]
)
def test_with_a_key_v1_and_the_metrics_need_it(locked, method, path, wrong):
    response = locked.request(method, path, headers={"Authorization": wrong} if wrong else {})

    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_with_the_key_any_machine_gets_in(locked):
    proxied = {"Authorization": f"bearer {KEY}", "Host": "example.com", "X-Forwarded-For": "192.0.2.7"}

    assert [locked.get(path, headers=proxied).status_code for path in ("/v1/jobs", "/metrics")] == [200, 200]


@pytest.mark.parametrize("path", ["/", "/docs", "/openapi.json", "/healthz", "/readyz"])
def test_pages_and_health_need_no_key(locked, path):
    assert locked.get(path, follow_redirects=True).status_code == 200


def test_a_root_path_that_looks_like_the_prefix_opens_nothing(tmp_path):
    with running(tmp_path, command=(MODELMATH, "serve", "--root-path", "/v1"), api_key=KEY) as service:
        body, key = {"activation": "relu", "input": 1}, {"Authorization": f"Bearer {KEY}"}
        assert service.post("/activations/evaluate", json=body).status_code == 404
        assert service.post("/v1/activations/evaluate", json=body).status_code == 401
        assert service.post("/v1/activations/evaluate", json=body, headers=key).status_code == 200
        created = service.post("/v1/jobs", json={"dataset": "iris"}, headers=key)
        assert created.headers["location"].startswith("/v1/v1/jobs/")
        assert "'/v1/openapi.json'" in service.get("/docs").text


def test_a_generated_key_is_private_and_kept(tmp_path):
    key, file = kept_key(tmp_path), tmp_path / "api-key"
    os.utime(file, (0, 0))

    assert re.fullmatch(r"[\w-]{40,}", key)
    assert kept_key(tmp_path) == key
    assert file.stat().st_mtime == 0  # written again on a full disk, it would be lost
    assert file.stat().st_mode & 0o077 == 0


def test_listening_on_a_name_that_is_not_plainly_loopback_makes_and_prints_a_key(tmp_path):
    # "127.1" reaches only this machine, but the rule doesn't know that spelling.
    with running(tmp_path, command=(MODELMATH, "serve", "--host", "127.1"), api_key="") as service:
        key = re.search(r"Bearer (\S+)", service.log_path.read_text())[1]
        assert service.get("/v1/jobs").status_code == 401
        assert service.get("/v1/jobs", headers={"Authorization": f"Bearer {key}"}).status_code == 200
