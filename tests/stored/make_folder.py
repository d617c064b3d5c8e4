"""Write this version's data folder as `<version>.zip`, with the replies that it gave: `make stored-folder`.

Run it for each release, and keep the older archives: `test_folders.py` holds every later version to them.
"""

import io
import json
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from app import __version__
from tests.live import CRAWL, running, wait_until
from tests.services.datasets.files import zipped

ROWS = [
    {"size": 1.5, "colour": "red", "sold": "2024-03-01"},
    {"size": None, "colour": "mauve", "sold": "2024-11-30"},
]
CORPUS = "the quick brown fox jumps over the lazy dog. " * 60


def table(random):
    lines = ["size,colour,sold,price"]
    for row in range(600):
        size, shade, month = random.normal(), random.integers(3), random.integers(1, 13)
        cells = [f"{size:.2f}" if row % 20 else "", ("red", "green", "blue")[shade], f"2024-{month:02}-15"]
        lines.append(",".join([*cells, f"{100 + 20 * size + 10 * shade + month + random.normal():.1f}"]))
    return "\n".join(lines)


def images(random):
    files = {}
    for number in range(24):
        pixels = random.integers(0, 128, (8, 8, 3), dtype=np.uint8)
        pixels[..., number % 2] += 127
        Image.fromarray(pixels).save(file := io.BytesIO(), "png")
        files[f"{('red', 'green')[number % 2]}/{number}.png"] = file.getvalue()
    return zipped(files)


def train_models(service, prices, pictures, text):
    """Gives the requests that use the models."""

    def train(dataset, *layers, **body):
        return "jobs/" + service.train(dataset=dataset, network=[*layers, "linear"], device="cpu", **body)["id"]

    on_table = train(prices, {"type": "linear", "out_features": 8}, "relu", target="price", epochs=10)
    convolution = {"type": "conv2d", "out_channels": 4, "kernel_size": 3}
    on_images = train(pictures, convolution, "batch_norm", "relu", "flatten", epochs=3)
    recurrence = [{"type": "embedding", "embedding_dim": 8}, {"type": "lstm", "hidden_size": 24}]
    recipe = {"optimizer": {"type": "adam", "lr": 0.03}, "epochs": 20, "batch_size": 16}
    on_text = train(text, *recurrence, tokenizer="char", context_length=16, **recipe)
    return [
        (f"{on_table}/predict", {"rows": ROWS}),
        (f"{on_table}/evaluate", {"dataset": prices}),
        (f"{on_images}/predict", {"dataset": pictures}),
        (f"{on_text}/generate", {"prompt": "the quick", "length": 30, "temperature": 0}),
        (f"{on_text}/evaluate", {"dataset": text}),
    ]


def smooth_job(prices):
    """It has no kinks and no dropout, so that another processor's rounding hardly changes its losses."""
    body = {"dataset": prices, "target": "price", "network": [{"type": "linear", "out_features": 4}, "tanh", "linear"]}
    body |= {"optimizer": {"type": "adam", "lr": 0.01}, "schedule": "cosine", "average": "ema", "loss": "mse"}
    return body | {"epochs": 20, "batch_size": 8, "device": "cpu"}


def record(folder):
    random = np.random.default_rng(0)
    files = {"prices.csv": table(random), "pictures.zip": images(random), "fox.txt": CORPUS}
    with running(folder) as service:
        datasets = [service.upload(file=file)["id"] for file in files.items()]
        requests, body = train_models(service, *datasets), smooth_job(datasets[0])
        losses = [epoch["validation_loss"] for epoch in service.epochs(service.train(**body)["id"])]

    with running(folder, checkpoint_seconds=CRAWL) as service:
        job_id = service.ask("jobs", **body)["id"]
        wait_until(lambda: len(service.epochs(job_id)) > 1)
        assert service.ask(f"jobs/{job_id}/pause")["status"] == "paused"
        return {
            "lists": {path: service.get(f"/v1/{path}").json() for path in ("datasets", "jobs")},
            "calls": [{"path": path, "body": sent, "reply": service.ask(path, **sent)} for path, sent in requests],
            "paused": {"id": job_id, "losses": losses},
        }


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, archive_path = Path(name), Path(__file__).with_name(f"{__version__}.zip")
        recorded = record(folder)
        with closing(sqlite3.connect(folder / "modelmath.db")) as database:
            database.execute("VACUUM")
        with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_LZMA) as archive:
            archive.writestr("recorded.json", json.dumps(recorded))
            for path in sorted([folder / "modelmath.db", *folder.glob("datasets/*/*"), *folder.glob("jobs/*/*")]):
                archive.write(path, "data" / path.relative_to(folder))
    print(f"wrote {archive_path}, of {archive_path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
