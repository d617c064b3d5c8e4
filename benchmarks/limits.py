"""How quickly input past each default limit is refused, and how much memory a burst of heavy requests takes.

Each process of the service runs under a cap on its memory, as by `ulimit -d`.
"""

import gzip
import io
import json
import re
import socket
import tempfile
import time
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import reduce

import psutil
from PIL import Image

from schemas.limits import GIB, MIB
from tests.live import MODELMATH, running

CAP, CLIENTS = 4 * GIB, 200
# No multiply-accumulates, a small reply, and hours of work.
ENDLESS = {
    "layer": {"type": "max_pool1d", "kernel_size": 500_000, "stride": 1},
    "input": {"dtype": "uint8", "shape": [1, 1, 999_999], "base64": "AAAA" * 333_333},
}


def body(**fields):
    return {"content": json.dumps(fields).encode()}


def relu_of(text):
    return {"content": b'{"activation": "relu", "input": [' + text + b"]}"}


def zip_that_claims(size):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = size
    return file.getvalue()


def zip_of_blank_images(count):
    Image.new("1", (9000, 9000)).save(image := io.BytesIO(), "png")
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for number in range(count):
            archive.writestr(f"{number % 2}/{number}.png", image.getvalue())
    return file.getvalue()


def cases():
    activation, analysis = "activations/evaluate", "networks/analyze"
    wide = [{"type": "linear", "out_features": 100_000}, {"type": "linear", "out_features": 1}]
    nested = reduce(lambda inner, _: {"type": "sequential", "layers": [inner]}, range(40), "relu")
    repeated = {"type": "sequential", "layers": ["relu"], "repeat": 10**6}
    descent = {"optimizers": ["sgd"], "objective": "rosenbrock", "start": [0, 0]}
    yield "65 MiB of JSON", activation, {"content": b" " * 65 * MIB}
    yield "65 MiB of JSON, in chunks", activation, {"content": iter([b" " * MIB] * 65)}
    yield "a zip of 9 GiB", "datasets", {"files": {"file": zip_that_claims(9 * GIB)}}
    yield (
        "a gzipped IDX file of 16 GiB",
        "datasets",
        {"files": {"file": gzip.compress(b"\0\0\x08\2" + b"\0\2\0\0" * 2)}},
    )
    yield "200 PNGs of 81 million pixels", "datasets", {"files": {"file": zip_of_blank_images(200)}}
    yield "2^24 + 1 numbers in a list", activation, relu_of(b"0," * 2**24 + b"0")
    yield "63 MiB of empty lists", activation, relu_of(b"[]," * 21 * MIB + b"[]")
    yield (
        "10^9 evenly spaced numbers",
        activation,
        body(activation="relu", input={"start": 0, "stop": 1, "count": 10**9}),
    )
    yield "a reply of 10^8 numbers", activation, body(activation="softmax", input=[0] * 10**4, include_jacobian=True)
    yield "1,000,001 steps", "optimizers/simulate", body(steps=1_000_001, **descent)
    yield "a list of 10^6 layers", analysis, body(network=["relu"] * 10**6, input_shape=[1])
    yield "a block repeated 10^6 times", analysis, body(network=repeated, input_shape=[1])
    yield "blocks nested 40 deep", analysis, body(network=nested, input_shape=[1])
    yield "a calculation that needs 8 GB", "layers/evaluate", body(layer=wide, input=[[1]] * 10_000)
    yield "a calculation that takes hours", "layers/evaluate", body(**ENDLESS)


def announce_upload(service, size):
    """Send only the head, and give the reply."""
    with socket.create_connection((service.base_url.host, service.base_url.port)) as connection:
        head = f"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {size}\r\n\r\n"
        connection.sendall(head.encode())
        with connection.makefile() as reply:
            return reply.read()


def report(service, name, started, status, text):
    seconds, setting = time.perf_counter() - started, re.search(r"MODELMATH_\w+", text)
    assert service.ask("layers/evaluate", layer="relu", input=[-1])["output"] == [0]
    print(f"{name:34}{status} {setting[0] if setting else text:36}{seconds:6.2f} s", flush=True)


def memory(service):
    """Of all its processes, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(service.process.pid), *service.descendants()):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def burst(service):
    request = body(activation="gelu", input=[0.123456789] * 10**6)
    before = peak = memory(service)
    with ThreadPoolExecutor(CLIENTS) as clients:
        calls = [
            clients.submit(lambda: service.post("/v1/activations/evaluate", **request).status_code)
            for _ in range(CLIENTS)
        ]
        while not all(call.done() for call in calls):
            peak = max(peak, memory(service))
            time.sleep(0.2)
    statuses = dict(Counter(call.result() for call in calls))
    size = len(request["content"]) // MIB
    print(f"{CLIENTS} requests of {size} MiB: {statuses}; memory went from {before // MIB} to {peak // MIB} MiB")


def main():
    command = ("prlimit", f"--data={CAP}", MODELMATH, "serve")
    with tempfile.TemporaryDirectory() as folder, running(folder, command) as service:
        service.ask("jobs/validate", dataset="iris")  # starts the file pool
        started, reply = time.perf_counter(), announce_upload(service, 2 * GIB + 1)
        report(service, "an upload of 2 GiB + 1", started, reply.split()[1], reply)
        for name, path, request in cases():
            started, response = time.perf_counter(), service.post(f"/v1/{path}", **request)
            report(service, name, started, response.status_code, response.text)
        burst(service)


if __name__ == "__main__":
    main()
