"""Exports give the service's predictions without it."""

import io
import json
import os
import subprocess
import sys
import sysconfig
import zipfile

import numpy as np
import onnxruntime
import pytest

from services.preprocessing.standalone import Model
from tests.services.training import data

onnxruntime.disable_telemetry_events()


def download(service, job, form):
    return service.get(f"/v1/jobs/{job['id']}/export", params={"format": form}).raise_for_status().content


def unpack(service, job, folder):
    zipfile.ZipFile(io.BytesIO(download(service, job, "python"))).extractall(folder)
    return folder


def run_without_modelmath(folder, *arguments):
    """Without `site`, the installed libraries are there but the editable install of this project is not."""
    environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib"), "PYTHONUTF8": "1"}
    environment.pop("PYTHONSAFEPATH", None)
    command = [sys.executable, "-S", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


def samples_for(kind, folder):
    """Files for the service and for the script, and the same as Python values."""
    if kind == "image_job":
        files = {path.replace("/", "-"): image for path, image in data.stripes(5, seed=1).items()}
        samples = [folder / name for name in files]
    else:
        samples = data.houses(5, seed=1) if kind == "table_job" else data.reviews(6, seed=1)
        samples[0] |= {"town": "Oslo", "area": None}
        files = {"rows.csv": data.as_csv([samples[0] | row for row in samples])}
        samples = [samples[0] | row for row in samples]
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return files, samples


@pytest.mark.parametrize("kind", ["table_job", "image_job", "text_job"])
def test_the_python_and_onnx_exports_agree_with_the_service(service, kind, request, tmp_path):
    job = request.getfixturevalue(kind)
    files, samples = samples_for(kind, unpack(service, job, tmp_path))
    expected = service.post(f"/v1/jobs/{job['id']}/predict", files=[("file", file) for file in files.items()]).json()
    field = "predictions" if kind == "table_job" else "probabilities"

    script = run_without_modelmath(tmp_path, "predict.py", *files)
    assert script.returncode == 0, script.stderr
    assert json.loads(script.stdout).get("classes") == expected.get("classes")
    np.testing.assert_allclose(json.loads(script.stdout)[field], expected[field], rtol=1e-4, atol=1e-6)

    session = onnxruntime.InferenceSession(download(service, job, "onnx"))
    for rows in (1, 5):
        (found,) = session.run([field], {"input": Model(tmp_path).encode(samples[:rows])})
        np.testing.assert_allclose(found, expected[field][:rows], rtol=1e-4, atol=1e-6)


def test_the_scripts_environment_has_no_modelmath(tmp_path):
    assert "No module named 'services'" in run_without_modelmath(tmp_path, "-c", "import services").stderr


def test_a_language_model_is_exported(service, corpus_job, tmp_path):
    model = Model(unpack(service, corpus_job, tmp_path))
    expected = service.ask(f"jobs/{corpus_job['id']}/generate", prompt="the ", length=40, temperature=3, seed=5)
    tokens = model.inputs.vocabulary.encode_corpus(data.CORPUS[:49]).astype(np.int64)

    session = onnxruntime.InferenceSession(download(service, corpus_job, "onnx"))
    (probabilities,) = session.run(None, {"input": tokens[:-1].reshape(3, 16)})

    assert model.generate("the ", 40, temperature=3, seed=5) == expected["text"]
    np.testing.assert_array_equal(probabilities.argmax(-1)[:, -1], tokens[16::16])


def test_a_recurrence_that_skips_padding_is_exported(service, text_job, tmp_path):
    recurrence = {"type": "gru", "hidden_size": 8, "bidirectional": True, "output": "last"}
    network = [{"type": "embedding", "embedding_dim": 8, "padding_idx": 0}, recurrence, "linear"]
    job = service.train(dataset=text_job["spec"]["dataset"], target="标签", network=network, epochs=2)
    rows, model = [*data.reviews(4, seed=1), {"评论": "好"}], Model(unpack(service, job, tmp_path))
    expected = service.ask(f"jobs/{job['id']}/predict", rows=rows)["probabilities"]

    (found,) = onnxruntime.InferenceSession(download(service, job, "onnx")).run(None, {"input": model.encode(rows)})

    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(rows)["probabilities"], expected, atol=1e-5)


def test_what_onnx_lacks_is_named(service):
    network = [{"type": "adaptive_max_pool2d", "output_size": 3}, "flatten", "linear"]
    job = service.train(dataset="digits", network=network, epochs=1)

    response = service.get(f"/v1/jobs/{job['id']}/export", params={"format": "onnx"})

    assert response.status_code == 422
    assert "adaptive_max_pool2d" in response.json()["detail"]
