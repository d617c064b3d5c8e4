"""Faults that other trainers have shipped."""

import json

import numpy as np
import pytest
import safetensors.numpy

from tests.services.training.data import as_csv

X = np.random.default_rng(0).normal(size=200).tolist()
NORMED = [{"type": "linear", "out_features": 8}, "batch_norm", "relu", "linear"]


def train(service, columns, **options):
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return service.train(dataset=service.upload(file=("data.csv", as_csv(rows)))["id"], target="y", **options)


def saved(service, job):
    """A model's weights, and its card."""
    content = service.get(f"/v1/jobs/{job['id']}/export").content
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return safetensors.numpy.load(content), json.loads(header["__metadata__"]["modelmath"])


def test_statistics_come_from_the_training_rows_alone(service):
    powers = [2.0**i for i in range(20)]  # a sum of some of them tells which
    job = train(service, {"x": powers, "y": powers}, validation=0.5, bins=0, epochs=1)

    _, card = saved(service, job)
    total = round(10 * card["inputs"]["features"][0]["mean"])
    trained = [power for power in powers if total & int(power)]
    assert len(trained) == job["summary"]["train_rows"] == 10
    assert card["inputs"]["features"][0]["std"] == pytest.approx(np.std(trained))
    assert card["outputs"]["scaling"]["mean"] == pytest.approx([np.mean(trained)])


@pytest.mark.parametrize("bins", [0, 4])
def test_constant_and_empty_columns_do_no_harm(service, bins):
    constants = {"one": [1] * 200, "word": ["a"] * 200, "day": ["2024-03-15"] * 200, "nothing": [""] * 200}

    assert train(service, constants | {"x": X, "y": X}, bins=bins)["metrics"]["r2"] > 0.95


def test_a_last_batch_of_one_does_not_crash_batch_norm(service):
    job = train(service, {"x": X[:17], "y": X[:17]}, network=NORMED, batch_size=8, validation=0, epochs=2)

    assert job["summary"]["steps_per_epoch"] == 2


def test_spaces_and_letter_case_make_no_new_classes(service):
    job = train(service, {"x": X, "y": ["yes", "no", "yes ", " no", "YES", "yes", "no", "no"] * 25}, epochs=1)

    assert service.ask(f"jobs/{job['id']}/predict", rows=[])["classes"] == ["no", "yes"]


def test_a_file_sorted_by_label_is_validated_on_every_class(service):
    job = train(service, {"x": [1] * 200, "y": ["a"] * 150 + ["b"] * 50})  # all that it can learn is to say "a"

    assert job["metrics"]["accuracy"] == 0.75


def test_an_id_column_is_not_an_input(service):
    job = train(service, {"ticket": [f"T{i * 37}" for i in range(200)], "id": range(200), "x": X, "y": X}, epochs=1)

    assert job["summary"]["input_shape"] == [1]
    assert "ids_left_out" in [warning["code"] for warning in job["warnings"]]


def test_a_target_in_the_hundreds_of_thousands_is_learned(service):
    job = train(service, {"x": X, "y": [500_000 + 100_000 * x for x in X]})

    assert service.ask(f"jobs/{job['id']}/predict", rows=[{"x": 1}])["predictions"] == pytest.approx(
        [600_000], rel=0.02
    )


def test_an_average_covers_batch_norms_buffers(service):
    options = {"network": NORMED, "optimizer": "sgd", "batch_size": 200, "validation": 0}  # one update an epoch
    steps = [saved(service, train(service, {"x": X, "y": X}, epochs=n, **options))[0] for n in (1, 2, 3)]

    averaged, _ = saved(service, train(service, {"x": X, "y": X}, epochs=3, average="mean", **options))

    for name in ("0.weight", "1.running_mean", "1.running_var"):
        np.testing.assert_allclose(averaged[name], np.mean([step[name] for step in steps], axis=0), atol=1e-6)


def test_rows_without_a_target_are_counted(service):
    job = train(service, {"x": X, "y": ["a", "b", "", "N/A"] * 50}, epochs=1)
    scores = service.ask(f"jobs/{job['id']}/evaluate", dataset=job["spec"]["dataset"])

    assert [job["summary"][f"{part}_rows"] for part in ("train", "validation", "skipped")] == [90, 10, 100]
    assert (scores["rows"], scores["skipped_rows"]) == (100, 100)
