"""`?format=` on a real server."""

import csv
import io
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from tests.helpers import read_csv, write_csv

MEDIA_TYPES = {"json": "application/json", "svg": "image/svg+xml", "png": "image/png", "csv": "text/csv"}
DRAWN = (
    *("activations/evaluate", "losses/evaluate", "initializers/sample", "schedules/simulate", "averages/simulate"),
    *("optimizers/simulate", "networks/analyze", "networks/probe", "jobs/{job_id}/metrics", "jobs/{job_id}/evaluate"),
)
FORMATS = dict.fromkeys(DRAWN, tuple(MEDIA_TYPES)) | dict.fromkeys(
    ("conv/solve", "jobs/{job_id}/predict"), ("json", "csv")
)


@pytest.mark.parametrize("path", FORMATS)
def test_an_operation_gives_the_formats_that_it_documents(service, digits_job, path):
    document = service.get("/openapi.json").json()
    ((method, operation),) = document["paths"][f"/v1/{path}"].items()
    (parameter,) = [parameter for parameter in operation["parameters"] if parameter["name"] == "format"]
    assert tuple(parameter["schema"]["enum"]) == FORMATS[path]
    assert list(operation["responses"]["200"]["content"]) == [MEDIA_TYPES[name] for name in FORMATS[path]]
    body = {"dataset": "digits"} if method == "post" else None
    if not path.startswith("jobs"):
        model = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        (body,) = document["components"]["schemas"][model]["examples"]

    def call(name):
        return service.request(
            method, f"/v1/{path}".format(job_id=digits_job["id"]), params={"format": name}, json=body
        )

    for name in FORMATS[path]:
        response = call(name)
        assert response.headers["content-type"].partition(";")[0] == MEDIA_TYPES[name], response.text
        if name == "svg":
            assert ElementTree.fromstring(response.content).tag.endswith("svg")
        elif name == "png":
            assert Image.open(io.BytesIO(response.content)).width > 700
        elif name == "csv":
            assert list(csv.DictReader(io.StringIO(response.text)))

    refusal = call("pdf")
    assert refusal.status_code == 422
    assert refusal.json()["errors"] == [
        {"pointer": "/format", "detail": f"this reply has no format 'pdf'. Choose from {', '.join(FORMATS[path])}"}
    ]


@pytest.mark.parametrize(
    ("path", "choices"), [("conv/shape", "json"), ("conv/solve", "json, csv"), ("networks/export", "python")]
)
def test_a_format_that_an_operation_lacks(service, path, choices):
    assert service.refusal(f"{path}?format=svg") == (
        "/format",
        f"this reply has no format 'svg'. Choose from {choices}",
    )


def test_training_curves_hold_the_jobs_name_and_numbers(service):
    name = "<img src=x onerror=alert(1)> $\\frac$ 鸢尾"
    job = service.train(dataset="iris", epochs=2, name=name)
    url = f"/v1/jobs/{job['id']}/metrics"

    texts = set(ElementTree.fromstring(service.get(f"{url}?format=svg").content).itertext())
    rows = list(csv.DictReader(io.StringIO(service.get(f"{url}?format=csv").text)))

    assert {name, "training loss", "validation loss", f"kept: epoch {job['metrics']['epoch']}"} <= texts
    assert [{name: float(cell) for name, cell in row.items()} for row in rows] == service.epochs(job["id"])
    assert service.get("/v1/jobs/nothing/metrics?format=png").status_code == 404


def test_a_tables_names_and_labels_stay_text_in_every_format(service):
    target, labels = "$\\frac$ 品种", ["$\\frac$", "<img src=x onerror=alert(1)>", "=1+1", 'a, "b"', "山鸢尾"]
    cells = ["$\\frac$", "<img src=x onerror=alert(1)>", "'=1+1", 'a, "b"', "山鸢尾"]
    table = write_csv([["=1+1", target], *([10 * (row % 5) + row / 200, labels[row % 5]] for row in range(200))])
    dataset = service.upload(file=("data.csv", table))["id"]
    url = f"/v1/jobs/{service.train(dataset=dataset, target=target)['id']}"

    def ask(operation):
        return service.post(f"{url}/{operation}", json={"dataset": dataset}).raise_for_status().content

    curves = service.get(f"{url}/metrics?format=svg").content
    assert f"Learning to predict {target}" in ElementTree.fromstring(curves).itertext()
    assert set(labels) <= set(ElementTree.fromstring(ask("evaluate?format=svg")).itertext())
    assert Image.open(io.BytesIO(ask("evaluate?format=png"))).width > 700
    assert read_csv(ask("evaluate?format=csv")) == [
        ["actual", *(f"predicted_{label}" for label in labels)],
        *([actual, *("40" if actual == predicted else "0" for predicted in cells)] for actual in cells),
    ]
    header, *predictions = read_csv(ask("predict?format=csv"))
    assert header == ["prediction", *(f"probability_{label}" for label in labels), "line"]
    assert [row[0] for row in predictions] == cells * 40
    from_file = service.post(f"{url}/predict?format=csv", files={"file": ("data.csv", table)})
    assert from_file.content == ask("predict?format=csv")

    both = [("file", (name, table)) for name in ("=1+1.csv", "表.csv")]
    named = read_csv(service.post(f"{url}/predict?format=csv", files=both).content)
    assert [row[0] for row in named] == ["file", *["'=1+1.csv"] * 200, *["表.csv"] * 200]


def test_the_api_process_leaves_matplotlib_to_the_pool():
    subprocess.run([sys.executable, "-c", "import sys, app.main; sys.exit('matplotlib' in sys.modules)"], check=True)
