"""Other people's tools, run on our OpenAPI document."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

from tests.live import running

TOOLS = Path(sys.executable).parent
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def run(tool, *arguments, cwd):
    environment = os.environ | {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    result = subprocess.run([TOOLS / tool, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-2000:]
    return result.stdout + result.stderr


def test_schemathesis_finds_no_500_and_no_reply_outside_its_schema(tmp_path):
    with running(tmp_path / "data", max_calculation_seconds=3) as service:
        job = service.train(dataset="digits", epochs=1)
        # These get a finished job: a made-up id is only a 404, and a made-up job's events may never end.
        (tmp_path / "schemathesis.toml").write_text(
            f'[[operations]]\ninclude-path-regex = "predict|events|metrics|}}/evaluate"\n'
            f'parameters = {{ job_id = "{job["id"]}" }}\n'
            '[[operations]]\ninclude-path-regex = "}/export"\nparameters = { format = "python" }\n'  # ONNX is slow
        )
        options = ["--seed=1", "--max-examples=30", "--phases=examples,fuzzing", "--suppress-health-check=all"]
        options += ["--request-timeout=600"]

        report = run("st", "run", f"{service.base_url}/openapi.json", f"--checks={CHECKS}", *options, cwd=tmp_path)
        operations = sum(map(len, service.get("/openapi.json").json()["paths"].values()))

    assert f"Tested: {operations}" in report


def test_a_generated_client_calls_each_calculator(service, tmp_path, monkeypatch):
    url = f"{service.base_url}/openapi.json"
    report = run("openapi-python-client", "generate", f"--url={url}", "--meta=none", "--output-path=made", cwd=tmp_path)
    assert "WARNING" not in report
    monkeypatch.syspath_prepend(tmp_path)
    models, document = importlib.import_module("made.models"), service.get(url).json()
    calculators = {
        path: item["post"]
        for path, item in document["paths"].items()
        if item.get("post", {}).get("tags") == ["Calculators"]
    }
    assert len(calculators) == 12

    with importlib.import_module("made").Client(str(service.base_url)) as client:
        for path, operation in calculators.items():
            name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
            (example,) = document["components"]["schemas"][name]["examples"]
            call = importlib.import_module(f"made.api.calculators.{operation['operationId']}")

            reply = call.sync(client=client, body=getattr(models, name).from_dict(example))

            direct = service.post(path, json=example)
            assert reply == direct.text if isinstance(reply, str) else reply.to_dict() == direct.json(), path
