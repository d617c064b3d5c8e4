"""Timing a piece of work, and printing it beside its peer."""

import json
import statistics
import time


def timed(work):
    """The median seconds of five runs after a warm-up, and the result."""
    result, seconds = work(), []
    for _ in range(5):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def timed_post(service, path, **body):
    content = json.dumps(body).encode()
    seconds, response = timed(lambda: service.post(path, content=content, headers={"Content-Type": "application/json"}))
    return seconds, response.raise_for_status().json()


def show_heading():
    print(f"{'':42} {'ours, ms':>10} {'peer, ms':>10} {'ratio':>8}")


def show(work, ours, theirs):
    print(f"{work:42} {ours * 1e3:10.3f} {theirs * 1e3:10.3f} {theirs / ours:7.1f}×")
