"""`?format=` on a real server."""

import csv
import io
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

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


def test_the_api_process_leaves_matplotlib_to_the_pool():
    subprocess.run([sys.executable, "-c", "import sys, app.main; sys.exit('matplotlib' in sys.modules)"], check=True)
