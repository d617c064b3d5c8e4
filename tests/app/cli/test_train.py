import json
import os
import re
import shutil
import signal
from pathlib import Path

import httpx
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from app.cli import watch
from app.cli.client import Client, Failure
from tests.app.cli.conftest import ENDLESS
from tests.live import npz, wait_until

HOSTILE = "[bold]a[/red]:smile:\x1b]0;title\x07\x9b2J"
SHOWN = r"[bold]a[/red]:smile:\x1b]0;title\x07\x9b2J"


def test_a_file_is_uploaded_trained_and_summed_up(modelmath, service):
    Path("digits.npz").write_bytes(npz(**dict(zip("xy", load_digits(return_X_y=True), strict=True))))

    result = modelmath("train", "digits.npz", "--epochs", 3)

    facts = dict(line.split(maxsplit=1) for line in result.stdout.splitlines())
    job = service.job(facts["job"])
    assert facts["status"] == job["status"] == "succeeded"
    assert float(facts["accuracy"]) == pytest.approx(job["metrics"]["accuracy"], abs=1e-4)
    assert "1,797 rows of shape [64] in 10 classes" in result.stderr
    assert re.findall(r"^epoch (\d)/3", result.stderr, re.M) == ["1", "2", "3"]


def test_a_table_is_trained_on_and_predicted(modelmath):
    Path("sums.csv").write_text("a;colour;=sum\n" + "".join(f"{i % 9},5;red;{i % 9 + 100}\n" for i in range(200)))
    assert "--target" in modelmath("train", "sums.csv", code=2).stderr

    job = modelmath.json("train", "sums.csv", "--target", "=sum", "--exclude", "colour", "--task", "regression")

    assert job["spec"]["name"] == "sums.csv"
    from_file = [float(row.split(",")[0]) for row in modelmath("predict", job["id"], "sums.csv").stdout.split()[1:]]
    assert from_file == pytest.approx([i % 9 + 100 for i in range(200)], abs=0.5)
    assert modelmath.json("predict", job["id"], "--row", '{"a": 3.5}')["predictions"] == pytest.approx([from_file[3]])


def test_predictions_carry_their_lines_and_the_options_reach_files_and_datasets(modelmath):
    Path("shop.csv").write_text("order_id,size,kind\n" + "".join(f"A{i},{i % 9},{'ab'[i % 2]}\n" for i in range(50)))
    job = modelmath.json("train", "shop.csv", "--target", "kind", "--epochs", 1)
    options = ("--top-k", 0, "--include", "size", "--offset", 10, "--limit", 2)

    for source in ("shop.csv", job["spec"]["dataset"]):
        header, *rows = modelmath("predict", job["id"], source, *options).stdout.split()
        assert (header, [row[2:] for row in rows]) == ("prediction,line,order_id,size", ["12,A10,1", "13,A11,2"])
        assert modelmath.json("evaluate", job["id"], source, "--limit", 7)["rows"] == 7
    assert "A10" in modelmath.on_a_terminal("predict", job["id"], "shop.csv", *options)


def test_a_table_may_come_through_a_pipe(modelmath):
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        pipe.write("a,b\n" + "".join(f"{i % 9},{i % 2}\n" for i in range(50)))

    with os.fdopen(reading):
        job = modelmath.json("train", f"/dev/fd/{reading}", "--target", "b", "--epochs", 1, "--validation", 0)

    assert job["summary"]["train_rows"] == 50


def test_predictions_as_csv_still_warn_of_skipped_rows(modelmath):
    rows = "a,b,c\n" + "".join(f"{i % 9},{i % 4},{i % 2}\n" for i in range(50))
    Path("whole.csv").write_text(rows)
    Path("titled.csv").write_text("Report\n\n" + rows)
    job_id = modelmath.json("train", "whole.csv", "--target", "c", "--epochs", 1)["id"]

    assert modelmath("predict", job_id, "whole.csv").stderr == ""
    for output in ((), ("--output", "out.csv")):
        assert "Warning: skipped_rows" in modelmath("predict", job_id, "titled.csv", *output).stderr


@pytest.mark.parametrize("source", ["pets", "pets.zip"])
def test_images_are_trained_on_and_predicted_under_their_own_names(modelmath, source):
    paths = [Path("pets", colour, f"{i}.png") for colour in ("red", "blue") for i in range(10)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), path.parent.name).save(path)
    shutil.make_archive("pets", "zip", ".", "pets")

    job = modelmath.json("train", source, "--network", '["flatten", "linear"]', "--epochs", 5, "--lr", 0.01)

    reply = modelmath.json("predict", job["id"], *paths)
    assert reply["files"] == list(map(str, paths))
    assert reply["predictions"] == [path.parent.name for path in paths]
    assert modelmath.json("predict", job["id"], "pets/blue")["predictions"] == ["blue"] * 10


def test_a_text_is_learned_and_what_it_generates_stays_text(modelmath):
    Path("text.txt").write_text("one two \x1b[2J three\n" * 300)
    network = json.dumps([{"type": "embedding", "embedding_dim": 16}, {"type": "gru", "hidden_size": 32}, "linear"])
    options = ("--tokenizer", "char", "--context-length", 16, "--network", network, "--lr", 0.02, "--epochs", 20)
    job = modelmath.json("train", "text.txt", *options)

    written = modelmath("generate", job["id"], "one two", "--length", 11, "--temperature", 0).stdout

    assert written == r"one two \x1b[2J three" + "\n"


def test_options_override_a_whole_spec(modelmath):
    spec = {"dataset": "wine", "epochs": 9, "seed": 7, "optimizer": {"type": "sgd", "momentum": 0.5}}
    Path("job.json").write_text(json.dumps(spec))
    options = ("--epochs", 1, "--lr", 0.25, "--validation", 0, "--network", '["linear"]', "--schedule", "cosine")

    used = modelmath.json("train", "--spec", "job.json", *options)["spec"]

    assert (used["dataset"], used["epochs"], used["seed"], used["validation"]) == ("wine", 1, 7, 0)
    assert used["optimizer"].items() >= {"type": "sgd", "momentum": 0.5, "lr": 0.25}.items()
    assert ([layer["type"] for layer in used["network"]], used["schedule"]["type"]) == (["linear"], "cosine")


def test_idx_labels_and_a_validation_file_are_sent_too(modelmath):
    Path("x.idx").write_bytes(b"\0\0\x08\x02" + np.array([20, 2], ">i4").tobytes() + bytes(range(40)))
    Path("y.idx").write_bytes(b"\0\0\x08\x01" + np.array([20], ">i4").tobytes() + b"\0\1" * 10)
    Path("held.npz").write_bytes(npz(x=np.ones((7, 2), np.uint8), y=np.arange(7) % 2))

    job = modelmath.json("train", "x.idx", "--labels", "y.idx", "--validation", "held.npz", "--epochs", 1)

    assert (job["summary"]["train_rows"], job["summary"]["validation_rows"]) == (20, 7)


def test_a_failed_job_exits_with_1_and_says_why(modelmath):
    result = modelmath("train", "diabetes", "--optimizer", "sgd", "--lr", 1e30, "--json", code=1)

    assert json.loads(result.stdout)["error"]["detail"] in result.stderr


def test_a_refused_job_names_the_fault_and_the_upload_that_is_kept(modelmath):
    Path("a.npz").write_bytes(npz(x=np.eye(20), y=np.arange(20) % 2))

    said = modelmath("train", "a.npz", "--optimizer", "adma", code=2).stderr

    assert "/optimizer" in said
    assert "Did you mean" in said
    assert modelmath.json("train", re.search(r"modelmath train (\S+)", said)[1], "--epochs", 1)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "give a file"),
        (("nothing.csv",), "no file or folder 'nothing.csv'"),
        (("digitz",), "Nor is there a file"),
        ((".",), "holds no files"),
        (("iris", "--options", '{"header": false}'), "there is no file 'iris'"),
        (("iris", "--network", "[1,"), "valid JSON"),
        (("iris", "--spec", "nothing.json"), "No such file"),
        (("iris", "--spec", "[]"), "JSON object"),
        (("iris", "--lr", "nan"), "/optimizer/lr"),
    ],
    ids=str,
)
def test_a_wrong_command_exits_with_2(modelmath, arguments, words):
    result = modelmath("train", *arguments, code=2)

    assert words in result.stderr
    assert not result.stdout


def test_ctrl_c_leaves_the_job_running_and_says_so(modelmath, service):
    with modelmath.process("train", *ENDLESS) as process:
        job_id = next(line for line in process.stderr if line.startswith("Training as")).split()[-1]
        next(line for line in process.stderr if line.startswith("epoch"))
        process.send_signal(signal.SIGINT)
        said = process.communicate()[1]

    status = service.job(job_id)["status"]
    service.post(f"/v1/jobs/{job_id}/cancel")
    assert (process.returncode, status) == (130, "running")
    assert f"modelmath jobs cancel {job_id}" in said


def test_a_job_that_someone_cancels_exits_with_1(modelmath, service):
    with modelmath.process("train", *ENDLESS, "--quiet") as process:
        job_id = process.stdout.readline().strip()
        wait_until(lambda: service.job(job_id)["status"] == "running")
        service.post(f"/v1/jobs/{job_id}/cancel")

        assert process.communicate() == ("", "The job was cancelled\n")
        assert process.returncode == 1


def test_a_terminal_gets_bars_and_users_text_stays_text(modelmath):
    Path("[red]\x1b[2J.npz").write_bytes(npz(x=np.eye(20), y=np.array([HOSTILE, "猫"] * 10)))

    trained = modelmath.on_a_terminal("train", "[red]\x1b[2J.npz", "--epochs", 2, "--name", HOSTILE)
    job_id = re.search(r"job_\w+", trained)[0]
    predict = ("predict", job_id, "--input", json.dumps(np.eye(20).tolist()))

    assert r"Sending [red]\x1b[2J.npz" in trained
    assert "epoch 2/2" in trained
    for written in (trained, modelmath.on_a_terminal(*predict), modelmath(*predict).stdout, modelmath("jobs").stdout):
        assert SHOWN in written
        assert not re.search("\x1b]|\x07|\x9b|\x1b\\[2J", written)


class CutsEveryStream(httpx.HTTPTransport):
    """Passes on the first two events of each reply and half of the third, and refuses every other connection."""

    connections = 0

    def handle_request(self, request):
        self.connections += 1
        if self.connections % 2:
            raise httpx.ConnectError("refused")
        events = [event + b"\n\n" for event in super().handle_request(request).read().split(b"\n\n")]

        def cut():
            yield b"".join(events[:2]) + b"".join(events[2:3])[:-20]
            raise httpx.ReadError("reset")

        return httpx.Response(200, content=cut())


def test_events_come_once_each_over_a_connection_that_keeps_dropping(service):
    job_id = service.train(dataset="iris", epochs=3)["id"]
    client = Client(str(service.base_url), key=None)

    with httpx.Client(base_url=client.http.base_url, transport=CutsEveryStream()) as client.http:
        received = [event.id for event in watch.job_events(client, job_id)]

    assert received == re.findall(r"^id: (.+)", service.get(f"/v1/jobs/{job_id}/events").text, re.M)


def test_watching_gives_up_on_a_service_that_stays_away(monkeypatch):
    monkeypatch.setattr(watch, "RECONNECT_SECONDS", 0)
    client = Client("http://localhost", key=None)
    proxy = httpx.MockTransport(lambda request: httpx.Response(502))

    with (
        httpx.Client(base_url=client.http.base_url, transport=proxy) as client.http,
        pytest.raises(Failure, match="502"),
    ):
        list(watch.job_events(client, "job_1"))
