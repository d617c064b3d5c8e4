"""At prediction a value means what it meant in training, however it is spelled and sent; else the reply says so."""

import pytest

from tests.services.datasets.test_tables import parquet
from tests.services.training import data

ROW = {"weight": "5,25 kg", "depth": 3, "day": "15.01.2024", "dose": "1,5", "sold": "yes", "town": "New York"}


def without_lines(reply):
    return {name: value for name, value in reply.items() if name != "lines"}


def predict(service, job, **body):
    return without_lines(service.ask(f"jobs/{job['id']}/predict", **body))


def predict_file(service, job, content, options="{}"):
    files = {"file": ("new.csv", content.encode() if isinstance(content, str) else content)}
    return without_lines(service.post(f"/v1/jobs/{job['id']}/predict", files=files, data={"options": options}).json())


def predict_rows(service, job, *rows):
    return predict(service, job, rows=rows)


def upload(service, content, options="{}"):
    reply = service.post("/v1/datasets", files={"file": ("data.csv", content)}, data={"options": options})
    return reply.raise_for_status().json()["id"]


@pytest.fixture(scope="module")
def job(service):
    rows = [
        {
            "weight": f"{i % 9},{i} kg",
            "depth": -999 if i % 7 == 0 else i % 5,
            "day": f"{13 + i % 3}.01.2024",
            "dose": f"{i % 2},5",
            "sold": "yes" if i % 5 else "no",
            "town": "New York" if i % 4 else "Lyon",
            "y": i,
        }
        for i in range(60)
    ]
    dataset = upload(service, data.as_csv(rows), '{"missing_values": ["-999"]}')
    return service.train(dataset=dataset, target="y", columns={"day": "category", "dose": "category"}, epochs=1)


@pytest.mark.parametrize(
    "respelled",
    [{"weight": 5.25}, {"day": "2024-01-15"}, {"dose": 1.5}, {"sold": True}, {"sold": 1}, {"town": "new  york"}],
    ids=str,
)
def test_any_spelling_gives_the_same_answer(service, job, respelled):
    reply = predict_rows(service, job, ROW)

    assert reply == predict_rows(service, job, ROW | respelled)
    assert reply == predict_file(service, job, parquet({name: [cell] for name, cell in (ROW | respelled).items()}))
    assert reply["warnings"] == []


def test_a_number_that_stood_for_a_gap_still_does(service, job):
    gap, row = predict_rows(service, job, ROW | {"depth": None}), ROW | {"depth": -999.0}
    dataset = upload(service, data.as_csv([row]), '{"decimal": ",", "types": {"depth": "category"}}')

    assert predict_rows(service, job, row) == gap
    assert predict_file(service, job, parquet({name: [cell] for name, cell in row.items()})) == gap
    assert predict(service, job, dataset=dataset) == gap


def test_a_file_that_may_mean_a_thousand_times_as_much_is_refused(service, job):
    content = data.as_csv([row := ROW | {"weight": "5,125 kg", "dose": "2"}], delimiter="\t")

    assert "`decimal`" in predict_file(service, job, content)["detail"]
    assert predict_file(service, job, content, '{"decimal": ","}') == predict_rows(service, job, row)


def test_another_unit_is_refused(service, job):
    assert "'5 lb'" in predict_file(service, job, data.as_csv([ROW | {"weight": "5 lb"}]))["detail"]


def test_unseen_categories_are_told(service, job):
    (warning,) = predict_rows(service, job, ROW, ROW | {"town": "Oslo"})["warnings"]

    assert warning["code"] == "unseen_categories"
    assert "'town'" in warning["detail"]


@pytest.mark.parametrize("marker", ["-1", "-1,0"])
def test_columns_without_a_header_go_by_their_places(service, marker):
    dataset = upload(
        service, "".join(f"{i * i},{i % 7},{i % 3}\n" for i in range(30)), f'{{"missing_values": ["{marker}"]}}'
    )
    job = service.train(dataset=dataset, target="column_1", epochs=1)
    expected = predict_rows(service, job, {"column_2": 5, "column_3": None})

    assert predict_file(service, job, ",5,\n") == expected
    assert predict(service, job, input=[[5, -1]]) == expected
    assert "`column_names`" in predict_file(service, job, "5,2\n")["detail"]


def test_commas_in_the_only_column_split_nothing(service, text_job):
    lines = ["很好吃,米饭", "太难吃,外卖", "今天,很好吃"]
    expected = predict_rows(service, text_job, *({"评论": line} for line in lines))

    assert predict_file(service, text_job, "\n".join(["评论", *lines])) == expected
