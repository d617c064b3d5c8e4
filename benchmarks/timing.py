"""Timing a piece of work, watching its memory, and printing it beside its peer."""

import gc
import json
import statistics
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

RUNS = 5


@dataclass(frozen=True)
class Times:
    seconds: list[float]

    @property
    def median(self):
        return statistics.median(self.seconds)

    @property
    def spread(self):
        """Half the range, as a share of the median."""
        return (max(self.seconds) - min(self.seconds)) / 2 / self.median

    def __str__(self):
        return f"{self.median * 1e3:10.3f} ±{self.spread:4.0%}"


def clock(work):
    """The seconds that a call takes, and its result."""
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def timed(work, runs=RUNS):
    """The times of some runs after a warm-up, and the result."""
    result = work()
    gc.collect()  # now, rather than in the middle of a run
    return Times([clock(work)[0] for _ in range(runs)]), result


def poster(service, path, **body):
    """A call that posts this body. Writing the JSON and reading it back are the client's work, and are left out."""
    content, headers = json.dumps(body).encode(), {"Content-Type": "application/json"}
    return lambda: service.post(path, content=content, headers=headers).raise_for_status()


def timed_post(service, path, **body):
    times, response = timed(poster(service, path, **body))
    return times, response.json()


class Memory:
    """The peak resident memory of a process and its descendants during a block, in MiB, as Linux records it."""

    def __init__(self, pid):
        self._root, self._peaks, self._done = psutil.Process(pid), {}, threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self):
        for process in self._processes():
            with suppress(OSError):
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")
        self._look()
        self._before = dict(self._peaks)
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._watcher.join()
        self._look()

    def _processes(self):
        return [self._root, *self._root.children(recursive=True)]

    def _watch(self):
        while not self._done.wait(1):  # a job's process is gone by the end
            self._look()

    def _look(self):
        for process in self._processes():
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                self._peaks[process.pid] = int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def largest(self):
        return max(self._peaks.values())

    def growth(self):
        return sum(max(peak - self._before.get(pid, 0), 0) for pid, peak in self._peaks.items())


class Report:
    """A table of times beside their peers'. It ends the program with an error if a ratio is short of its `must`."""

    def __enter__(self):
        self._short = []
        print(f"{'':46} {'ours, ms':>16} {'peer, ms':>16} {'ratio':>7} {'must':>5} {'goal':>5} {'+MiB':>11}")
        return self

    def add(self, work, ours, theirs, must, goal, mebibytes=()):
        ratio, memory = theirs.median / ours.median, "/".join(f"{size:.0f}" for size in mebibytes)
        print(f"{work:46} {ours} {theirs} {ratio:6.1f}× {must:5} {goal:5} {memory:>11}", flush=True)
        self._short += [work] * (ratio < must)

    def __exit__(self, error, *_):
        if self._short and not error:
            raise SystemExit(f"short of a must: {'; '.join(self._short)}")
