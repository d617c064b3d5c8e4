import asyncio
import re

import httpx
import pytest
from starlette.responses import PlainTextResponse

from app.access import AccessRule
from app.cli.serve import kept_key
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


def test_a_link_from_another_site_opens_the_docs(service):
    assert service.get("/docs", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200


def test_with_a_key_all_of_v1_needs_it(tmp_path):
    with running(tmp_path, api_key="open-sesame") as service:
        for wrong in ({}, {"Authorization": "Bearer open"}, {"Authorization": "open-sesame"}):
            response = service.get("/v1/jobs", headers=wrong)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
        assert service.post("/v1/activations/evaluate", json={}).status_code == 401
        proxied = {"Authorization": "Bearer open-sesame", "Host": "example.com", "X-Forwarded-For": "192.0.2.7"}
        assert service.get("/v1/jobs", headers=proxied).status_code == 200
        assert [service.get(path).status_code for path in ("/docs", "/healthz", "/readyz")] == [200] * 3
        assert "open-sesame" not in service.log_path.read_text()


def test_a_generated_key_is_private_and_kept(tmp_path):
    key = kept_key(tmp_path / "data")

    assert re.fullmatch(r"[\w-]{40,}", key)
    assert kept_key(tmp_path / "data") == key
    assert (tmp_path / "data/api-key").stat().st_mode & 0o077 == 0


def test_listening_on_a_name_that_is_not_plainly_loopback_makes_and_prints_a_key(tmp_path):
    # "127.1" reaches only this machine, but the rule doesn't know that spelling.
    with running(tmp_path, command=(MODELMATH, "serve", "--host", "127.1"), api_key="") as service:
        key = re.search(r"Bearer (\S+)", service.log_path.read_text())[1]
        assert service.get("/v1/jobs").status_code == 401
        assert service.get("/v1/jobs", headers={"Authorization": f"Bearer {key}"}).status_code == 200
