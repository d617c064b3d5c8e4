"""Every endpoint, format and command on a small input, a large one, and one ten times as large.

Each line gives the median milliseconds at the three sizes, the items per second at the last, how much the service's
memory grew at the last two, and how the time grew between them.
"""

import argparse
import io
import json
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter
from PIL import Image

from benchmarks.timing import Memory, clock, poster, timed
from tests.live import MODELMATH, npz, running
from tests.services.datasets.files import encoded, zipped

MOST_GROWTH = 20  # tenfold, at half the speed once the work has left the caches
random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    name: str
    small: int
    large: int
    prepare: object  # from a size to the call that is timed


def numbers(*shape):
    return random.normal(size=shape).tolist()


@cache
def table(rows):
    """Eight numbers with gaps, three categories, a date and an id; `y` follows from them."""
    x = random.normal(size=(8, rows)).round(4)
    columns = {"id": np.arange(rows)} | {f"x{i}": np.where(x[i] > 2.5, np.nan, x[i]) for i in range(8)}
    columns |= {
        f"c{kinds}": np.char.add("kind ", random.integers(kinds, size=rows).astype(str)) for kinds in (2, 9, 40)
    }
    columns |= {"day": np.datetime64("2020-01-01") + random.integers(1500, size=rows)}
    return pl.DataFrame(columns | {"y": np.where(x[0] * x[1] > 0, "yes", "no")}).fill_nan(None)


def saved(rows, suffix):
    file = io.BytesIO()
    if suffix == "xlsx":
        with xlsxwriter.Workbook(file) as book:
            table(rows).write_excel(book)
    else:
        getattr(table(rows), f"write_{suffix}")(file)
    return f"table.{suffix}", file.getvalue()


@cache
def photos(count):
    shots = [encoded(Image.effect_noise((40, 30), 60).resize((320, 240)).convert("RGB"), "JPEG") for _ in range(10)]
    return "photos.zip", zipped({f"{i % 2}/{i}.jpg": shots[i % 10] for i in range(count)})


def prose(characters):
    return "prose.txt", bytes(random.choice(list(b"etaoin shrdlu\n"), characters).tolist())


def deep(layers):
    block = [{"type": "conv2d", "out_channels": 4, "kernel_size": 3, "padding": 1}, "relu"]
    return {"network": {"type": "sequential", "repeat": layers // 2, "layers": block}, "input_shape": [2, 4, 8, 8]}


PLOTTED = ("json", "csv", "svg", "png")
CALCULATORS = {  # the formats, the small and the large size, and the body of a size
    "activations/evaluate": (PLOTTED, 10, 200_000, lambda n: {"activation": "mish", "input": numbers(n)}),
    "losses/evaluate": (PLOTTED, 10, 100_000, lambda n: {"loss": "huber", "input": numbers(n), "target": numbers(n)}),
    "initializers/sample": (PLOTTED, 100, 10**6, lambda n: {"initializer": "xavier_normal", "shape": [100, n // 100]}),
    "schedules/simulate": (PLOTTED, 20, 10**5, lambda n: {"schedule": "one_cycle", "lr": 0.1, "steps": n}),
    "averages/simulate": (PLOTTED, 10, 10**5, lambda n: {"average": "ema", "input": numbers(n)}),
    "optimizers/simulate": (
        PLOTTED,
        10,
        10_000,
        lambda n: {"optimizers": ["rmsprop", "adamw"], "objective": "beale", "start": [1, 1], "steps": n // 2},
    ),
    "networks/analyze": (PLOTTED, 4, 900, deep),
    "networks/probe": (PLOTTED, 4, 100, deep),
    "networks/export": (("",), 4, 900, deep),
    "layers/evaluate": (
        ("json",),
        16,
        160_000,
        lambda n: {"layer": {"type": "gru", "hidden_size": 8}, "input": numbers(n // 16, 2, 8)},
    ),
    "conv/shape": (
        ("json",),
        8,
        10**5,
        lambda n: {"layer": {"type": "max_pool2d", "kernel_size": 3}, "input_shape": [1, 3, n, n]},
    ),
    "conv/solve": (
        ("json",),
        8,
        300,
        lambda n: {"operation": "conv", "solve_for": ["kernel_size", "padding"], "input_size": n, "output_size": 4},
    ),
}


def calculator_cases(service):
    for path, (formats, small, large, body) in CALCULATORS.items():
        for form in formats:
            url = f"/v1/{path}?format={form}" if form else f"/v1/{path}"
            yield Case(f"{path} {form}", small, large, lambda n, url=url, body=body: poster(service, url, **body(n)))


def data_cases(service):
    def send(name, content):
        return service.upload(file=(name, io.BytesIO(content)))  # httpx takes quadratic time over plain bytes

    def upload(name, small, large, file):
        return Case(f"upload {name}", small, large, lambda n: partial(send, *file(n)))

    for suffix, large in (("csv", 100_000), ("parquet", 100_000), ("xlsx", 5_000)):
        yield upload(f"{suffix} rows", 100, large, partial(saved, suffix=suffix))
    yield upload("photos", 10, 500, photos)
    yield upload("text", 1000, 5_000_000, prose)
    yield upload("npz rows", 10, 100_000, lambda n: ("x.npz", npz(x=random.normal(size=(n, 50)))))

    def on_table(action, rows):
        return partial(action, dataset=service.upload(file=saved(rows, "csv"))["id"], target="y", epochs=1)

    yield Case("validate, rows", 100, 100_000, partial(on_table, partial(service.ask, "jobs/validate")))
    yield Case("train one epoch, rows", 100, 100_000, partial(on_table, service.train))


def model_cases(service):
    def train(file, **options):
        return f"/v1/jobs/{service.train(dataset=service.upload(file=file)['id'], epochs=1, **options)['id']}"

    def files(path, file):
        return lambda: service.post(path, files={"file": file}).raise_for_status()

    def stored(path, rows):
        return poster(service, path, dataset=service.upload(file=saved(rows, "csv"))["id"])

    def get(path):
        return lambda: service.get(path).raise_for_status()

    def export(form, width):
        job = service.train(dataset="iris", epochs=1, network=[{"type": "linear", "out_features": width}, "linear"])
        return get(f"/v1/jobs/{job['id']}/export?format={form}")

    def metrics(form, epochs):
        job = service.train(dataset="iris", epochs=epochs, batch_size=256)
        return get(f"/v1/jobs/{job['id']}/metrics?format={form}")

    job, seer, writer = train(saved(1000, "csv"), target="y"), train(photos(20)), train(prose(5000))
    rows = lambda n: json.loads(table(n).write_json())  # noqa: E731
    yield Case("predict rows", 1, 10_000, lambda n: poster(service, f"{job}/predict", rows=rows(n)))
    for form in ("json", "csv"):
        path = f"{job}/predict?format={form}"
        yield Case(f"predict a CSV {form}", 10, 100_000, lambda n, path=path: files(path, saved(n, "csv")))
    yield Case("predict a dataset", 100, 100_000, partial(stored, f"{job}/predict"))
    yield Case("predict photos", 1, 200, lambda n: files(f"{seer}/predict", photos(n)))
    for form in PLOTTED:
        yield Case(f"evaluate {form}", 100, 100_000, partial(stored, f"{job}/evaluate?format={form}"))
        yield Case(f"metrics {form}, epochs", 2, 100, partial(metrics, form))
    yield Case("generate", 10, 200, lambda n: poster(service, f"{writer}/generate", length=n))
    for form in ("safetensors", "python", "onnx"):
        yield Case(f"export {form}, units", 8, 100_000, partial(export, form))
    for path in ("catalog", "advice?task=binary", "datasets", "jobs", "devices"):
        yield Case(f"GET {path}", 1, 0, lambda _, path=path: get(f"/v1/{path}"))


def command_cases(service, folder):
    def command(*words):
        words += ("--url", str(service.base_url)) * (words != ("--help",))
        return partial(subprocess.run, [MODELMATH, *words], cwd=folder, check=True, capture_output=True)

    def csv(rows):
        table(rows).write_csv(path := Path(folder, f"{rows}.csv"))
        return path

    def start():
        with running(Path(folder, "another")):
            pass

    job = service.train(dataset=service.upload(file=saved(1000, "csv"))["id"], target="y", epochs=1)["id"]
    yield Case("modelmath train", 100, 10_000, lambda n: command("train", csv(n), "--target", "y", "--epochs", "1"))
    yield Case("modelmath predict", 10, 10_000, lambda n: command("predict", job, csv(n)))
    for words in (
        ["--help"],
        ["jobs"],
        ["export", job, "--output", "model.zip"],
        ["analyze", "resnet50", "--input-shape", "1,3,224,224"],
    ):
        yield Case(f"modelmath {words[0]}", 1, 0, lambda _, words=words: command(*words))
    yield Case("modelmath serve, start and stop", 1, 0, lambda _: start)


def measure(service, case):
    """Print a case's line, and give the growth of its time."""
    cells, seconds, mebibytes = [], [], []
    for size in (case.small, case.large, 10 * case.large)[: 3 if case.large else 1]:
        work = case.prepare(size)
        with Memory(service.process.pid) as memory:
            first, _ = clock(work)
        seconds.append(timed(work, runs=3)[0].median if first < 1 else min(first, clock(work)[0]))
        mebibytes.append(memory.growth())
        cells.append(f"{seconds[-1] * 1e3:9.1f}")
    growth = seconds[2] / seconds[1] if case.large else 1
    if case.large:
        cells += [
            f"{10 * case.large / seconds[2]:12,.0f}",
            f"{mebibytes[1]:6.0f}{mebibytes[2]:6.0f}",
            f"{growth:6.1f}×",
        ]
    print(f"{case.name:32} {case.large or '':>8}", *cells, flush=True)
    return growth


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=[""], help="parts of the cases' names")
    only = parser.parse_args().only
    print(f"{'':32} {'large':>8} {'small ms':>9} {'large ms':>9} {'10× ms':>9} {'per second':>12} {'+MiB':>12} growth")
    with tempfile.TemporaryDirectory() as folder, running(Path(folder, "data")) as service:
        groups = (calculator_cases(service), data_cases(service), model_cases(service), command_cases(service, folder))
        cases = (case for group in groups for case in group if any(part in case.name for part in only))
        steep = [case.name for case in cases if measure(service, case) > MOST_GROWTH]
    if steep:
        raise SystemExit(f"the time grew faster than the work: {'; '.join(steep)}")


if __name__ == "__main__":
    main()
