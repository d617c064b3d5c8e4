"""From one upload and one request to a model that answers, for each kind of file."""

import csv
import io
import math

import numpy as np
import pytest

from tests.services.datasets.files import zipped
from tests.services.training import data

NEW_HOUSES = data.houses(60, seed=1)


def predict_files(service, job, *files, **query):
    return service.post(f"/v1/jobs/{job['id']}/predict", files=[("file", file) for file in files], params=query)


def predict_rows(service, job, rows):
    return service.ask(f"jobs/{job['id']}/predict", rows=rows)["predictions"]


def test_a_table_of_every_type_of_column_is_learned(service, table_job):
    dataset = service.upload(file=("new.csv", data.as_csv(NEW_HOUSES)))
    scores = service.ask(f"jobs/{table_job['id']}/evaluate", dataset=dataset["id"])
    errors = np.array(predict_rows(service, table_job, NEW_HOUSES)) - [row["price"] for row in NEW_HOUSES]

    assert list(table_job["spec"]["columns"].values()) == [
        *("ignored", "number", "category", "number", "date", "text", "target")
    ]
    assert scores["r2"] > 0.95
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_another_spelling_of_the_file_gives_the_same_model(service, table_job):
    def respelled(row):
        year, month, day = row["listed"].split("-")
        cells = {"area": str(row["area"]).replace(".", ","), "listed": f"{day}.{month}.{year}"}
        return row | cells | {"floors": row["floors"] or "N/A", "town": f" {row['town']} "}

    text = "Houses\r\n\r\n" + data.as_csv(list(map(respelled, data.houses(400))), delimiter=";").decode()
    job = service.train(dataset=service.upload(file=("HOUSES.CSV", text.encode("cp1252")))["id"], target="price")

    assert predict_rows(service, job, NEW_HOUSES) == predict_rows(service, table_job, NEW_HOUSES)


def test_rows_files_and_datasets_agree_whatever_the_columns_order_and_case(service, table_job):
    expected = predict_rows(service, table_job, NEW_HOUSES)
    rows = [
        {"extra": "x"} | {name.upper(): row[name] for name in reversed(row) if name != "price"} for row in NEW_HOUSES
    ]
    file = ("new.csv", data.as_csv(rows, delimiter="\t"))
    dataset = service.upload(file=file)["id"]

    assert predict_rows(service, table_job, rows) == expected
    assert predict_files(service, table_job, file).json()["predictions"] == expected
    assert service.ask(f"jobs/{table_job['id']}/predict", dataset=dataset)["predictions"] == expected
    table = csv.reader(io.StringIO(predict_files(service, table_job, file, format="csv").text))
    assert [float(row[0]) for row in list(table)[1:]] == pytest.approx(expected)


def test_unseen_categories_and_missing_values_give_sensible_answers(service, table_job):
    house = NEW_HOUSES[1]
    by_town = predict_rows(service, table_job, [house | {"town": town} for town in ("Lyon", "Torino", "Oslo", "LYON")])
    blanks = predict_rows(service, table_job, [dict.fromkeys(house, blank) for blank in (None, "", "N/A")])

    assert by_town[0] < by_town[2] < by_town[1]
    assert by_town[3] == pytest.approx(by_town[0])
    assert blanks == pytest.approx([blanks[0]] * 3)
    assert 200_000 < blanks[0] < 800_000


def test_a_missing_column_or_a_bad_cell_is_named(service, table_job):
    path, rows = (
        f"jobs/{table_job['id']}/predict",
        [{k: v for k, v in row.items() if k != "town"} for row in NEW_HOUSES],
    )
    response = predict_files(service, table_job, ("new.csv", data.as_csv(rows)))

    assert service.refusal(path, rows=rows)[0] == "/rows/0/town"
    assert service.refusal(path, rows=[NEW_HOUSES[0], NEW_HOUSES[1] | {"area": "big"}])[0] == "/rows/1/area"
    assert response.status_code == 422
    assert "'town' is missing" in response.json()["detail"]


def test_chinese_text_is_learned_by_character(service, text_job):
    rows = data.reviews(40, seed=1)

    assert text_job["spec"]["tokenizer"] == "char"
    assert predict_rows(service, text_job, rows) == [row["标签"] for row in rows]
    assert len(predict_rows(service, text_job, [{"评论": None}, {"评论": "?!" * 5000}])) == 2


def test_images_are_predicted_as_files_as_a_zip_and_as_a_dataset(service, image_job):
    images = data.stripes(6, seed=1)
    flat = {path.partition("/")[2]: image for path, image in images.items()}
    dataset = service.upload(file=("flat.zip", zipped(flat)))["id"]

    for reply in (
        predict_files(service, image_job, *flat.items()).json(),
        predict_files(service, image_job, ("flat.zip", zipped(flat))).json(),
        service.ask(f"jobs/{image_job['id']}/predict", dataset=dataset),
    ):
        assert reply["files"] == list(flat)
        assert reply["predictions"] == [path.partition("/")[0] for path in images]


def test_a_language_model_continues_its_text(service, corpus_job):
    def generate(**options):
        return service.ask(f"jobs/{corpus_job['id']}/generate", prompt="the quick", length=60, **options)["text"]

    metrics = corpus_job["metrics"]
    assert generate(temperature=0) == generate(top_k=1) == data.CORPUS[:69]
    assert generate(temperature=5, seed=1) == generate(temperature=5, seed=1) != generate(temperature=5, seed=2)
    assert metrics["perplexity"] == pytest.approx(math.exp(metrics["validation_loss"]), rel=1e-4)


@pytest.mark.parametrize(
    "layer",
    [
        {"type": "lstm", "hidden_size": 8, "bidirectional": True},
        {"type": "multihead_attention", "num_heads": 2},
        [{"type": "permute", "dims": [0, 2, 1]}, "batch_norm", {"type": "permute", "dims": [0, 2, 1]}],
    ],
)
def test_a_language_model_that_sees_ahead_is_refused(service, corpus_job, layer):
    layers = layer if isinstance(layer, list) else [layer]
    network = [{"type": "embedding", "embedding_dim": 8}, *layers, "linear"]

    pointer, detail = service.refusal("jobs/validate", dataset=corpus_job["spec"]["dataset"], network=network)

    assert pointer.startswith("/network")
    assert "ahead" in detail


def test_each_model_refuses_what_belongs_to_another(service, table_job, corpus_job, image_job):
    assert "/predict" in service.refusal(f"jobs/{table_job['id']}/generate")[1]
    assert "/generate" in service.refusal(f"jobs/{corpus_job['id']}/predict", rows=[])[1]
    assert "trained on images" in service.refusal(f"jobs/{image_job['id']}/evaluate", dataset="iris")[1]


def test_validating_gives_the_spec_of_the_job_and_starts_nothing(service, table_job):
    newest = service.get("/v1/jobs").json()["items"][0]["id"]

    plan = service.ask("jobs/validate", dataset=table_job["spec"]["dataset"], target="PRICE")

    assert plan["spec"] == table_job["spec"] | {"device": "auto", "precision": "auto", "threads": None}
    assert plan["analysis"]["parameter_count"] == table_job["summary"]["parameter_count"]
    assert service.get("/v1/jobs").json()["items"][0]["id"] == newest
    assert service.refusal("jobs/validate", dataset="iris", device="cuda:99")[0] == "/device"


@pytest.mark.parametrize("job", ["table_job", "text_job", "image_job", "corpus_job"])
def test_a_finished_jobs_spec_is_a_valid_job(service, job, request):
    spec = request.getfixturevalue(job)["spec"]

    assert service.ask("jobs/validate", **spec)["spec"] == spec
