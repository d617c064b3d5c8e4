"""What a reply holds beside its predictions, and the options that shape it."""

import json

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from tests.helpers import read_csv, warning_codes
from tests.live import npz
from tests.services.datasets.files import encoded, tarred, zipped
from tests.services.datasets.test_tables import workbook
from tests.services.training import data
from tests.services.training.test_export import run_without_modelmath, unpack


def send(service, job, content, action="predict", name="new.csv", options=None, **query):
    form = {"files": {"file": (name, content)}, "data": {"options": json.dumps(options or {})}}
    return service.post(f"/v1/jobs/{job['id']}/{action}", params=query, **form)


def ask(service, job, action="predict", **body):
    return service.ask(f"jobs/{job['id']}/{action}", **body)


def train_on(service, content, options=None, name="data.csv", **spec):
    upload = service.post("/v1/datasets", files={"file": (name, content)}, data={"options": json.dumps(options or {})})
    assert upload.is_success, upload.text
    return service.train(dataset=upload.json()["id"], **{"epochs": 2} | spec)


@pytest.fixture(scope="module")
def doubling(service):
    """y = 2x, beside an id, a flag and a date that say nothing."""
    rows = [f"c{i},{i / 4 + 0.1},{i % 2},{13 + i % 9}/0{1 + i % 7}/2024,{i / 2 + 0.2}" for i in range(200)]
    recipe = {"network": ["linear"], "optimizer": {"type": "adam", "lr": 0.05}, "schedule": "cosine", "epochs": 60}
    return train_on(service, "\n".join(["customer,x,flag,day,y", *rows]), target="y", **recipe)


ROW = {"x": 1.234, "flag": 1, "day": "2024-02-01"}


def test_a_json_number_is_that_number_whatever_stands_beside_it(service, doubling):
    predictions = ask(service, doubling, rows=[ROW, ROW | {"x": "2,5"}, ROW | {"x": "7.5", "flag": True}])[
        "predictions"
    ]

    assert predictions == pytest.approx([2.468, 5, 15], abs=0.05)


@pytest.mark.parametrize(
    ("cell", "other", "option", "meant"),
    [
        ({"x": "1.234"}, {"x": "2,5"}, {"decimal": "."}, {"x": 1.234}),
        ({"day": "01/02/2024"}, {"day": "02/25/2024"}, {"day_first": True}, {"day": "2024-02-01"}),
    ],
)
def test_a_row_that_contradicts_the_training_file_gets_the_others_refused(
    service, doubling, cell, other, option, meant
):
    rows, expected = [ROW | cell, ROW | other], ask(service, doubling, rows=[ROW | meant])["predictions"][0]
    pointer, detail = service.refusal(f"jobs/{doubling['id']}/predict", rows=rows)

    assert ask(service, doubling, rows=rows[:1])["predictions"] == [expected]
    assert (pointer, f"`{next(iter(option))}`" in detail) == (f"/rows/0/{next(iter(cell))}", True)
    assert ask(service, doubling, rows=rows, options=option)["predictions"][0] == pytest.approx(expected)


CUSTOMERS = "New customers\ncustomer,x,flag,day,line,=note\n007,1,0,,NA,=1+1\n\n,2,0,,b,\nTotal,9,0,,c,x\n"


def test_predictions_can_be_joined_to_their_rows(service, doubling):
    reply = send(service, doubling, CUSTOMERS, include=["LINE", "=note"]).json()
    dataset = service.upload(file=("new.csv", CUSTOMERS))["id"]
    table = read_csv(send(service, doubling, CUSTOMERS, include=["line", "=note"], format="csv").content)

    assert reply["lines"] == [3, 5, 6]
    assert reply["columns"] == {
        "customer": ["007", None, "Total"],
        "LINE": ["NA", "b", "c"],
        "=note": ["=1+1", None, "x"],
    }
    assert reply == ask(service, doubling, dataset=dataset, include=["LINE", "=note"])
    assert table[0] == ["prediction", "line", "customer", "line_2", "'=note"]
    assert table[1][1:] == ["3", "007", "NA", "'=1+1"]
    sent = ask(service, doubling, rows=[ROW | {"Customer": 7, "order_id": "a"}, ROW], include=["x"])
    assert (sent["lines"], sent["columns"]) == (
        [1, 2],
        {"customer": [7, None], "order_id": ["a", None], "x": [1.234] * 2},
    )


def test_values_outside_the_training_range_are_counted_and_no_target_is_negative(service, doubling):
    rows = [ROW | {"x": -500}, ROW | {"x": 900, "day": "2031-01-01"}, ROW, ROW | {"x": None}]
    reply = ask(service, doubling, rows=rows)
    as_table = service.post(f"/v1/jobs/{doubling['id']}/predict?format=csv", json={"rows": rows})

    assert reply["predictions"][0] == 0
    assert warning_codes(reply) == [as_table.headers["X-Warnings"]] == ["outside_training_range"]
    assert all(words in reply["warnings"][0]["detail"] for words in ("2 of the 4 rows", "'x', 'day'"))


def test_only_the_targets_that_were_never_negative_are_held_at_zero(service):
    x = np.linspace(-1, 1, 100)
    recipe = {"network": ["linear"], "optimizer": {"type": "adam", "lr": 0.1}, "epochs": 30}
    job = service.train(dataset=service.upload_arrays(x=x, y=np.column_stack([x + 1, x])), **recipe)

    assert ask(service, job, input=[-5])["predictions"] == [[0, pytest.approx(-5, abs=0.2)]]


GERMAN = "x;town;y\n" + "".join(f"{1 + i % 9},{70 + i:03};{['Köln', 'Тула'][i % 2]};{i},5\n" for i in range(40))
TWIN = GERMAN.replace(",", ".").replace(";", ",")
BODY = GERMAN.partition("\n")[2]
SHEETS = {"Other": [["a", "b"]] * 99, "Data": [line.split(";") for line in GERMAN.splitlines()]}


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (GERMAN.encode(), {}),
        (GERMAN.encode("gb18030"), {"encoding": "gb18030"}),
        (GERMAN.replace(";", "~").encode(), {"delimiter": "~"}),
        (BODY.encode(), {"column_names": ["x", "town", "y"]}),
        (f"A;B;C\n{BODY}".encode(), {"column_names": ["x", "town", "y"]}),
        (f"x;town;y\nkg;name;EUR\n{BODY}".encode(), {"header": 1}),
        (workbook(SHEETS), {"sheet": "Data"}),
    ],
    ids=["semicolons", "encoding", "delimiter", "no header", "renamed", "units", "sheet"],
)
def test_a_model_remembers_how_its_file_was_read(service, content, options):
    job = train_on(service, content, options, target="y")
    rows = [{"x": float(line.split(",")[0]), "town": line.split(",")[1]} for line in TWIN.splitlines()[1:]]
    expected = ask(service, job, rows=rows)["predictions"]
    scores = send(service, job, content, "evaluate").json()

    assert send(service, job, content).json()["predictions"] == expected
    assert send(service, job, TWIN.encode()).json()["predictions"] == expected
    assert ask(service, job, dataset=job["spec"]["dataset"])["predictions"] == expected
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(np.arange(40) + 0.5, expected))


def test_the_package_reads_files_as_the_service_does(service, tmp_path):
    content = GERMAN.replace("ö", "o").encode("cp1251")
    job = train_on(service, content, {"encoding": "cp1251"}, target="y")
    expected = send(service, job, content, include="town").json()
    files = {"own.csv": content, "twin.csv": TWIN.replace("ö", "o").encode(), "bad.csv": b"x,town\nmany,a\n"}
    for name, saved in files.items():
        (unpack(service, job, tmp_path) / name).write_bytes(saved)

    both = json.loads(run_without_modelmath(tmp_path, "predict.py", "own.csv", "twin.csv", "--include", "town").stdout)
    refused = run_without_modelmath(tmp_path, "predict.py", "bad.csv")

    assert both["predictions"] == pytest.approx(expected["predictions"] * 2, rel=1e-5)
    assert (both["lines"], both["columns"]["town"]) == (expected["lines"] * 2, expected["columns"]["town"] * 2)
    assert (refused.returncode, refused.stderr.startswith("Error: line 2 has 'many'")) == (1, True)


def test_a_thousand_classes_are_predicted_by_their_likeliest_or_by_the_page(service):
    x = np.random.default_rng(0).normal(size=(20_000, 3))
    dataset = service.upload_arrays(x=x, y=np.arange(20_000) % 1000)
    job = service.train(dataset=dataset, network=["linear"], epochs=1)

    _, refusal = service.refusal(f"jobs/{job['id']}/predict", dataset=dataset)
    top, labels = (ask(service, job, dataset=dataset, top_k=top_k) for top_k in (3, 0))
    page = ask(service, job, dataset=dataset, offset=19_990, limit=50)

    assert all(f"`{name}`" in refusal for name in ("top_k", "offset", "limit"))
    assert labels == {"predictions": [row[0] for row in top["top_classes"]], "warnings": []}
    assert top["top_classes"][19_990:] == np.argsort(-np.array(page["probabilities"]))[:, :3].tolist()
    np.testing.assert_allclose(
        top["top_probabilities"][19_990:], -np.sort(-np.array(page["probabilities"]))[:, :3], 1e-5
    )
    assert "probabilities" not in top


def test_with_files_the_options_go_in_the_query(service, text_job):
    content, path = data.as_csv(data.reviews(6, seed=1)), f"/v1/jobs/{text_job['id']}/predict"

    table = read_csv(send(service, text_job, content, top_k=9, offset=1, limit=2, format="csv").content)

    assert table[0] == ["prediction", "top_class_1", "top_probability_1", "top_class_2", "top_probability_2", "line"]
    assert [row[-1] for row in table[1:]] == ["3", "4"]
    for query in ({"top_k": -1}, {"topk": 1}, {"limit": "many"}):
        assert send(service, text_job, content, **query).json()["errors"][0]["pointer"] == f"/{next(iter(query))}"
    assert send(service, text_job, content, include="nothing").json()["errors"][0]["pointer"] == "/include/0"
    assert "in the body" in service.post(path, params={"top_k": 1}, json={"rows": []}).json()["detail"]


@pytest.mark.parametrize("path", ["jobs?status_=a", "datasets/iris?x=1", "catalog/losses?limits=1"])
def test_an_unknown_query_parameter_is_refused(service, path):
    assert "unknown query parameter" in service.get(f"/v1/{path}").json()["detail"]


def test_evaluate_takes_what_predict_takes(service, table_job, image_job, digits_job, corpus_job):
    houses, images = data.houses(20, seed=1), data.stripes_zip(6, seed=1)[1]
    for job, content in ((table_job, data.as_csv(houses)), (image_job, images), (corpus_job, data.CORPUS.encode())):
        dataset = service.upload(file=("new", content))["id"]
        assert send(service, job, content, "evaluate").json() == ask(service, job, "evaluate", dataset=dataset)
    by_rows = ask(service, table_job, "evaluate", rows=houses[5:15])
    assert by_rows == send(service, table_job, data.as_csv(houses), "evaluate", offset=5, limit=10).json()

    x, y = np.random.default_rng(0).integers(17, size=(40, 64)), np.arange(40) % 10
    scores = ask(service, digits_job, "evaluate", input=x.tolist(), target=y.tolist(), top_k=3)
    probabilities = ask(service, digits_job, input=x.tolist())["probabilities"]
    assert scores == send(service, digits_job, npz(x=x, y=y), "evaluate", top_k=3).json()
    assert scores["top_k_accuracy"] == pytest.approx(metrics.top_k_accuracy_score(y, probabilities, k=3))


def in_folders(**counts):
    stripes = {folder: data.stripes(count, seed) for seed, (folder, count) in enumerate(counts.items())}
    return {f"{folder}/{path}": image for folder, files in stripes.items() for path, image in files.items()}


def test_a_job_keeps_to_the_authors_split(service):
    job = train_on(service, tarred(in_folders(train=20, val=6, test=4), "w:gz"))
    dataset, summary = job["spec"]["dataset"], job["summary"]
    merged = service.ask("jobs/validate", dataset=dataset, validation=0.2)["summary"]
    scores = ask(service, job, "evaluate", dataset=dataset, split="validation")

    assert (summary["train_rows"], summary["validation_rows"], summary["skipped_rows"]) == (20, 6, 4)
    assert scores["loss"] == pytest.approx(job["metrics"]["validation_loss"], rel=1e-4)
    assert service.ask("jobs/validate", **job["spec"])["spec"] == job["spec"]
    assert (job["spec"]["validation"], merged["train_rows"], merged["validation_rows"]) == ("folders", 24, 6)
    assert [name[:5] for name in ask(service, job, dataset=dataset, split="test")["files"]] == ["test/"] * 4
    assert service.refusal("jobs/validate", dataset="iris", validation="folders")[0] == "/validation"


def test_images_are_scored_by_the_folders_that_training_went_by(service):
    files = {f"{camera}/{path}": image for camera in ("left", "right") for path, image in data.stripes(8).items()}
    job = train_on(service, zipped(files), {"class_level": 1})
    one_class = {path.partition("/")[2]: image for path, image in files.items() if path.startswith("left/down")}

    assert send(service, job, zipped(files), "evaluate").json()["rows"] == 16
    assert send(service, job, zipped(one_class), "evaluate").json()["confusion_matrix"][0] == [0, 0]


def test_images_of_another_size_can_validate(service, image_job):
    other = service.post("/v1/datasets", files={"file": data.stripes_zip(6)}, data={"options": '{"image_size": 9}'})

    job = service.train(dataset=image_job["spec"]["dataset"], validation=other.json()["id"], epochs=1)

    assert job["summary"]["validation_rows"] == 6


def test_dim_images_of_16_bits_are_told_apart_as_files_and_as_a_dataset(service):
    levels = {f"{label}/{i}.png": base + i for label, base in (("dim", 10), ("lit", 200)) for i in range(10)}
    files = {name: encoded(Image.fromarray(np.full((8, 8), level, np.uint16))) for name, level in levels.items()}
    hot = {"lit/hot.png": encoded(Image.fromarray(np.full((8, 8), 3000, np.uint16))), "lit/broken.png": b""}
    job = train_on(service, zipped(files), epochs=20)
    wider = service.post("/v1/datasets", files={"file": zipped(files | hot)}, data={"options": '{"skip_broken": true}'})

    reply = send(service, job, zipped(files)).json()

    assert reply["predictions"] == [name[:3] for name in files]
    as_dataset = ask(service, job, dataset=wider.json()["id"], limit=20)
    np.testing.assert_allclose(as_dataset["probabilities"], reply["probabilities"], atol=1e-6)


def test_a_folder_of_texts_trains_and_predicts(service):
    files = {f"{row['标签']}/{number}.txt": row["评论"] for number, row in enumerate(data.reviews(120))}
    job = train_on(service, zipped(files), epochs=20)

    as_zip, alone = (
        send(service, job, zipped(files)).json(),
        send(service, job, "米饭\n太难吃,菜".encode(), name="a.txt"),
    )

    assert (as_zip["files"], as_zip["predictions"]) == (list(files), [name[:2] for name in files])
    assert send(service, job, zipped({"a.txt": "好", "x/b.txt": "好", "y/c.txt": "差"})).json()["lines"] == [1, 2, 3]
    assert (alone.json()["files"], alone.json()["predictions"]) == (["a.txt"], ["差评"])


def test_a_nan_from_a_non_finite_input_is_explained(service):
    for path, body in {
        "losses/evaluate": {"loss": "bce_with_logits", "input": ["Infinity", 1], "target": [1, 0]},
        "activations/evaluate": {"activation": "softmax", "input": ["Infinity", 1]},
        "averages/simulate": {"average": "ema", "input": ["Infinity", "-Infinity"]},
        "layers/evaluate": {"layer": "layer_norm", "input": [["Infinity", 1]]},
    }.items():
        assert "non_finite_input" in warning_codes(service.ask(path, **body)), path
    assert warning_codes(service.ask("activations/evaluate", activation="relu", input=["Infinity"])) == []
