from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest

from tests.live import npz, running, wait_until

# No multiply-accumulates, a small reply, and hours of work.
ENDLESS = {
    "layer": {"type": "max_pool1d", "kernel_size": 500_000, "stride": 1},
    "input": {"dtype": "uint8", "shape": [1, 1, 999_999], "base64": "AAAA" * 333_333},
}
SMALL = {"layer": "relu", "input": [-1, 1]}


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    limits = {"max_body_bytes": 2_000_000, "max_upload_bytes": 100_000, "max_dataset_bytes": 50_000}
    limits |= {"max_calculation_seconds": 2, "max_calculation_bytes": 2**28, "max_waiting_calculations": 1}
    with running(tmp_path_factory.mktemp("data"), max_queued_jobs=1, **limits) as service:
        yield service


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


def test_a_calculation_past_its_memory_is_refused(tight):
    wide = [{"type": "linear", "out_features": 10_000}, {"type": "linear", "out_features": 1}]
    body = {"layer": wide, "input": [[1]] * 10_000}

    assert_refused(tight.post("/v1/layers/evaluate", json=body), 422, "MAX_CALCULATION_BYTES")
    assert tight.ask("layers/evaluate", **SMALL)["output"] == [0, 1]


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
