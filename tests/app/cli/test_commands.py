import csv
import io
import json
import re
import socket
from pathlib import Path

import numpy as np
import pytest

from tests.app.cli.conftest import Commands
from tests.app.conftest import KEY
from tests.live import npz


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "iris"),
        ("predict", "job_1", "iris"),
        ("export", "job_1"),
        ("jobs",),
        ("jobs", "watch", "job_1"),
        ("analyze", "relu", "--input-shape", "1"),
    ],
    ids=" ".join,
)
def test_with_no_service_a_command_says_how_to_start_one_and_never_loads_torch(arguments):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        modelmath = Commands(f"127.0.0.1:{deaf.getsockname()[1]}")
        with modelmath.process(*arguments, PYTHONPROFILEIMPORTTIME="1") as process:
            printed, said = process.communicate()

    assert (process.returncode, printed) == (3, "")
    assert "`modelmath serve`" in said
    imported = set(re.findall(r"\| +(\w+)$", said, re.M))
    assert "httpx" in imported
    assert not imported & {"torch", "numpy", "pydantic", "fastapi"}


def test_the_key_comes_from_an_option_or_the_environment(locked):
    modelmath = Commands(locked.base_url)

    assert "MODELMATH_API_KEY" in modelmath("jobs", code=2).stderr
    assert modelmath.json("jobs", "--key", "wrong", code=2)["status"] == 401
    assert "items" in modelmath.json("jobs", "--key", KEY)
    modelmath.environment["MODELMATH_API_KEY"] = KEY + "\n"
    assert "items" in modelmath.json("jobs", "list")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("jobs", "--url", "ftp://localhost"), "isn't an address"),
        (("jobs", "--url", "localhost:port"), "isn't an address"),
        (("jobs", "--json", "list"), "Options go after"),
        (("jobs", "show", ""), "isn't a job's id"),
        (("jobs", "delete", "../datasets/iris"), "isn't a job's id"),
        (("jobs", "show", "job_1"), "job_1"),
        (("predict", "job_1"), "in one way"),
        (("predict", "job_1", "iris", "--row", "{}"), "in one way"),
        (("predict", "job_1", "--row", "{"), "valid JSON"),
        (("predict", "job_1", "a.png", "b.png"), "No such file"),
        (("analyze", "relu"), "--input-shape"),
        (("analyze", "relu", "--input-shape", "1,-2"), "isn't a shape"),
        (("analyze", "relu", "--input-shape", "1", "--output", "a.pdf"), "no format 'pdf'"),
    ],
    ids=str,
)
def test_a_wrong_command_exits_with_2_and_writes_nothing(modelmath, arguments, words):
    assert words in modelmath(*arguments, code=2).stderr
    assert not list(Path().iterdir())


def test_a_long_list_is_fetched_in_pages(modelmath, service, monkeypatch):
    monkeypatch.setattr("app.cli.jobs._LONGEST_PAGE", 2)
    newest_first = [service.train(dataset="iris", epochs=1)["id"] for _ in range(4)][::-1]

    assert [job["id"] for job in modelmath.json("jobs", "list", "--limit", 3)["items"]] == newest_first[:3]


def test_predictions_are_the_services_in_every_form(modelmath, service, digits_job):
    command, expected = (
        ("predict", digits_job["id"], "digits"),
        service.ask(f"jobs/{digits_job['id']}/predict", dataset="digits"),
    )

    piped = modelmath(*command).stdout
    for name in ("out.csv", "out.json"):
        modelmath(*command, "--output", name)

    assert modelmath.json(*command) == json.loads(Path("out.json").read_text()) == expected
    assert [int(row["prediction"]) for row in csv.DictReader(io.StringIO(piped))] == expected["predictions"]
    assert Path("out.csv").read_text() == piped
    assert "and 1,757 more" in modelmath.on_a_terminal(*command)


def test_predictions_do_not_replace_their_samples(modelmath, digits_job):
    Path("new.npz").write_bytes(samples := npz(x=np.zeros((2, 1, 8, 8))))

    refusal = modelmath("predict", digits_job["id"], "new.npz", "--output", Path("new.npz").absolute(), code=2)

    assert "would replace" in refusal.stderr
    assert Path("new.npz").read_bytes() == samples


def test_evaluate_prints_the_scores(modelmath, digits_job):
    facts = dict(map(str.split, modelmath("evaluate", digits_job["id"], "digits").stdout.splitlines()))

    assert facts["rows"] == "1,797"
    assert float(facts["accuracy"]) > 0.98


def test_analyze_prints_each_layer_and_the_totals(modelmath):
    Path("net.json").write_text(json.dumps([{"type": "conv2d", "out_channels": 64, "kernel_size": 3}, "relu"]))

    lines = modelmath("analyze", "net.json", "--input-shape", "2x3x10x10").stdout.splitlines()

    assert lines[1].split() == ["0", "conv2d", "2×64×8×8", f"{64 * 27 + 64:,}", f"{2 * 64 * 64 * 27:,}", "3×3"]
    assert modelmath.json("analyze", "resnet18", "--input-shape", "1,3,224,224")["parameter_count"] == 11_689_512


@pytest.mark.parametrize(("name", "file_format"), [("m.safetensors", "safetensors"), ("m.ZIP", "python")])
def test_an_exports_format_follows_from_its_name(modelmath, service, digits_job, name, file_format):
    expected = service.get(f"/v1/jobs/{digits_job['id']}/export", params={"format": file_format}).content

    assert modelmath.json("export", digits_job["id"], "-o", name) == {"path": name, "format": file_format}
    assert (len(saved := Path(name).read_bytes()), saved[:8]) == (len(expected), expected[:8])  # a zip holds the time


def test_a_failed_download_leaves_the_old_file(modelmath, endless_job):
    Path("model.onnx").write_text("old")

    modelmath("export", endless_job, "--output", "model.onnx", code=2)

    assert Path("model.onnx").read_text() == "old"
