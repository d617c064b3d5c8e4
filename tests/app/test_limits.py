import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from app.wire import parse
from schemas.errors import InvalidInput
from schemas.limits import Limits
from schemas.networks import LayerRequest
from tests.app.test_monitoring import scrape
from tests.live import MODELMATH, npz, running, wait_until

# No multiply-accumulates, a small reply, and hours of work.
ENDLESS = {
    "layer": {"type": "max_pool1d", "kernel_size": 500_000, "stride": 1},
    "input": {"dtype": "uint8", "shape": [1, 1, 999_999], "base64": "AAAA" * 333_333},
}
ULIMIT = 15 * 2**30  # less than the file pool would allow itself
SMALL = {"layer": "relu", "input": [-1, 1]}
LONG_REPLY = {"activation": "relu", "input": {"start": 0, "stop": 1, "count": 2_000_000}, "encoding": "base64"}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    limits = {"max_body_bytes": 2_000_000, "max_upload_bytes": 100_000, "max_dataset_bytes": 50_000}
    limits |= {"max_calculation_seconds": 2, "max_calculation_bytes": 2**28, "max_waiting_calculations": 1}
    limits |= {"max_stall_seconds": 2}
    command = ("prlimit", f"--data={ULIMIT}", MODELMATH, "serve")
    with running(tmp_path_factory.mktemp("data"), command, max_queued_jobs=1, **limits) as service:
        yield service


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Little room for bodies and replies under way, and all the time in the world. Its `spool` is its TMPDIR."""
    spool, limits = tmp_path_factory.mktemp("spool"), {"max_pending_bytes": 8_000_000, "max_stall_seconds": 600}
    command = ("env", f"TMPDIR={spool}", MODELMATH, "serve")
    with running(tmp_path_factory.mktemp("data"), command, max_calculation_seconds=600, **limits) as service:
        service.spooled = lambda: [file.stat().st_size for file in spool.glob("modelmath-*")]
        yield service


def begin(service, body, length=None, path="/v1/layers/evaluate"):
    """Send a request, or the start of one, and give the open connection."""
    connection = socket.create_connection((service.base_url.host, service.base_url.port))
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def assert_refused(response, status, setting):
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert f"MODELMATH_{setting}" in response.json()["detail"]


@pytest.mark.parametrize("path", ["/v1/activations/evaluate", "/v1/layers/evaluate", "/v1/jobs"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(tight, path, chunked):
    body = b" " * 2_000_001

    assert_refused(tight.post(path, content=iter([body]) if chunked else body), 413, "MAX_BODY_BYTES")


@pytest.mark.parametrize(("size", "setting"), [(200_000, "MAX_UPLOAD_BYTES"), (60_000, "MAX_DATASET_BYTES")])
def test_a_large_upload_is_refused(tight, size, setting):
    assert_refused(tight.post("/v1/datasets", files={"file": npz(x=np.zeros(size, np.uint8))}), 413, setting)


@pytest.mark.parametrize(("path", "rest"), [("networks/analyze", {"input_shape": [1]}), ("jobs", {"dataset": "iris"})])
def test_layers_past_the_limit_are_not_even_read(tight, path, rest):
    pointer, detail = tight.refusal(path, network=["relu"] * 20_000 + ["unread"], **rest)

    assert pointer == "/network/10000"
    assert "MODELMATH_MAX_LAYERS" in detail


def test_a_body_past_the_limit_on_numbers_is_not_even_parsed():
    start, limits = b'{"layer": {"type": "relu"}, "input": [' + b"0," * 299_999, Limits(max_numbers=300_000)

    assert parse(start + b"0]}", LayerRequest, limits).input.size == 300_000
    with pytest.raises(InvalidInput, match="MODELMATH_MAX_NUMBERS"):
        parse(start + b"0, and no end", LayerRequest, limits)


def test_a_large_job_waits_on_disk_and_not_in_memory(crowded):
    with begin(crowded, b" " * 2_000_000, length=3_000_000, path="/v1/jobs"):
        wait_until(lambda: sum(crowded.spooled()) > 1_000_000)

    wait_until(lambda: not crowded.spooled())


def test_an_idx_header_is_refused_before_its_data_is_read(tight):
    header = b"\0\0\x08\x02" + b"\xff" * 8

    assert_refused(tight.post("/v1/datasets", files={"file": header}), 413, "MAX_DATASET_BYTES")


def test_an_overrun_is_stopped_and_a_burst_gets_429s_while_small_requests_are_answered(tight):
    with ThreadPoolExecutor(8) as clients:
        burst = [clients.submit(tight.post, "/v1/layers/evaluate", json=ENDLESS) for _ in range(8)]
        wait_until(lambda: any(call.done() for call in burst))
        assert tight.ask("activations/evaluate", activation="relu", input=[1])["output"] == [1]

    responses = sorted((call.result() for call in burst), key=lambda response: response.status_code)
    assert_refused(responses[0], 422, "MAX_CALCULATION_SECONDS")
    assert_refused(responses[-1], 429, "MAX_WAITING_CALCULATIONS")
    assert responses[-1].headers["retry-after"].isdigit()
    assert tight.ask("layers/evaluate", **SMALL)["output"] == [0, 1]


def test_work_whose_client_left_is_dropped_whether_it_ran_or_waited(crowded):
    size = scrape(crowded, "modelmath_pool_processes")["calculations",]

    with ExitStack() as clients:
        for _ in range(int(size) + 1):
            clients.enter_context(begin(crowded, json.dumps(ENDLESS).encode()))
        wait_until(lambda: scrape(crowded, "modelmath_pool_tasks")["calculations", "waiting"] == 1)

    assert crowded.ask("layers/evaluate", **SMALL)["output"] == [0, 1]
    assert scrape(crowded, "modelmath_pool_stopped_total")["abandoned", "calculations"] == size + 1
    wait_until(lambda: not crowded.spooled())


@pytest.mark.parametrize("path", ["/v1/layers/evaluate", "/v1/jobs", "/v1/datasets"])
def test_bodies_under_way_are_bounded_together(crowded, path):
    large = {"files": {"file": b" " * 3_000_000}} if "datasets" in path else {"content": b" " * 3_000_000}

    with begin(crowded, b" " * 7_000_000, length=60_000_000):
        wait_until(lambda: sum(crowded.spooled()) > 6_000_000)
        assert_refused(crowded.post(path, **large), 429, "MAX_PENDING_BYTES")
        assert crowded.ask("layers/evaluate", **SMALL)["output"] == [0, 1]

    wait_until(lambda: not crowded.spooled())
    assert crowded.post(path, **large).status_code != 429


def test_replies_that_nobody_reads_are_bounded_too(crowded):
    with begin(crowded, json.dumps(LONG_REPLY).encode(), path="/v1/activations/evaluate") as connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
        assert_refused(crowded.post("/v1/layers/evaluate", json=SMALL), 429, "MAX_PENDING_BYTES")
        assert crowded.get("/v1/jobs").is_success

    wait_until(lambda: crowded.post("/v1/layers/evaluate", json=SMALL).is_success)


def test_a_client_that_stops_sending_is_told_so(tight):
    with begin(tight, b"[", length=1_000_000) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_a_client_that_stops_reading_is_cut_off(tight):
    with begin(tight, json.dumps(LONG_REPLY).encode(), path="/v1/activations/evaluate") as connection:
        wait_until(lambda: "without completing response" in tight.log_path.read_text())
        with connection.makefile("rb") as reply:
            assert len(reply.read()) < 2_000_000 * 8 * 2


def test_a_calculation_past_its_memory_is_refused(tight):
    wide = [{"type": "linear", "out_features": 10_000}, {"type": "linear", "out_features": 1}]
    body = {"layer": wide, "input": [[1]] * 10_000}

    assert_refused(tight.post("/v1/layers/evaluate", json=body), 422, "MAX_CALCULATION_BYTES")
    assert tight.ask("layers/evaluate", **SMALL)["output"] == [0, 1]


def test_the_pools_keep_within_a_limit_that_the_service_was_started_under(tight):
    tight.upload_arrays(x=np.zeros(1))

    assert max(process.rlimit(psutil.RLIMIT_DATA)[0] for process in tight.descendants()) == ULIMIT


def test_the_pool_recovers_from_losing_its_idle_processes(tight):
    children = psutil.Process(tight.process.pid).children()
    for worker in (worker for child in children for worker in child.children()):
        worker.kill()

    def answers():
        response = tight.post("/v1/layers/evaluate", json=SMALL)
        assert response.status_code != 500
        return response.is_success

    wait_until(answers)


def test_a_full_queue_is_refused(tight):
    endless = {"dataset": "iris", "epochs": 1_000_000, "device": "cpu"}
    first = tight.ask("jobs", **endless)
    wait_until(lambda: tight.job(first["id"])["status"] == "running")
    tight.ask("jobs", **endless)

    assert_refused(tight.post("/v1/jobs", json=endless), 429, "MAX_QUEUED_JOBS")


def test_a_long_history_is_written_outside_the_servers_process(service):
    job_id = service.train(dataset="iris", epochs=1001, batch_size=150, network=["linear"], validation=0)["id"]
    before = scrape(service, "modelmath_pool_stopped_total")["abandoned", "files"]

    with socket.create_connection((service.base_url.host, service.base_url.port)) as leaving:
        leaving.sendall(f"GET /v1/jobs/{job_id}/metrics HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())

    wait_until(lambda: scrape(service, "modelmath_pool_stopped_total")["abandoned", "files"] == before + 1)
    assert [epoch["epoch"] for epoch in service.epochs(job_id)] == list(range(1, 1002))
