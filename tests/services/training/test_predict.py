import numpy as np
import pytest
from sklearn import datasets, metrics

RNG = np.random.default_rng(0)
FLOWER = {"sepal length (cm)": 5.1, "sepal width (cm)": 3.5, "petal length (cm)": 1.4, "petal width (cm)": 0.2}


def use(service, job, action, **body):
    return service.ask(f"jobs/{job['id']}/{action}", **body)


@pytest.fixture(scope="module")
def iris_job(service):
    return service.train(dataset="iris", epochs=1)  # bad enough to have a confusion matrix worth checking


def test_classification_scores_match_scikit_learn(service, iris_job):
    iris = datasets.load_iris()
    actual = iris.target_names[iris.target]

    predicted = use(service, iris_job, "predict", input=iris.data.tolist())
    scores = use(service, iris_job, "evaluate", dataset="iris")

    assert predicted == use(service, iris_job, "predict", dataset="iris")
    assert predicted["classes"] == scores["classes"] == ["setosa", "versicolor", "virginica"]
    assert scores["rows"] == 150
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(actual, predicted["predictions"]))
    assert scores["f1"] == pytest.approx(metrics.f1_score(actual, predicted["predictions"], average="macro"))
    assert scores["loss"] == pytest.approx(metrics.log_loss(actual, predicted["probabilities"]), rel=1e-5)
    assert scores["confusion_matrix"] == metrics.confusion_matrix(actual, predicted["predictions"]).tolist()


@pytest.mark.parametrize("target_shape", [(), (2,), (2, 2)])
def test_regression_answers_in_the_targets_own_units(service, target_shape):
    x = np.column_stack([RNG.normal(size=(400, 2)), np.full(400, 7.0)])  # with a constant column
    y = 300_000 + 50_000 * np.tensordot(x[:, :2], RNG.normal(size=(2, *target_shape)), 1)
    dataset = service.upload_arrays(x=x, y=y)
    job = service.train(dataset=dataset)

    predicted = np.array(use(service, job, "predict", dataset=dataset)["predictions"])
    scores = use(service, job, "evaluate", dataset=dataset)

    assert predicted.shape == y.shape
    y, predicted = y.reshape(400, -1), predicted.reshape(400, -1)
    assert scores["r2"] == pytest.approx(metrics.r2_score(y, predicted))
    assert scores["rmse"] == pytest.approx(metrics.mean_squared_error(y, predicted) ** 0.5)
    assert scores["mae"] == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert scores["r2"] > 0.95


@pytest.mark.parametrize("loss", ["bce", "bce_with_logits", "cross_entropy"])
def test_two_classes_keep_their_labels_under_every_loss(service, loss):
    x = RNG.normal(size=(200, 1))
    job = service.train(dataset=service.upload_arrays(x=x, y=np.where(x[:, 0] > 0, 7, -3)), loss=loss)

    reply = use(service, job, "predict", input=[[-2], [2]])

    assert reply["predictions"] == reply["classes"] == [-3, 7]
    np.testing.assert_allclose(reply["probabilities"], np.eye(2), atol=0.05)


def test_the_saved_model_is_the_one_that_was_validated(service):
    digits = datasets.load_digits()
    held_out = service.upload_arrays(x=digits.images[:300], y=digits.target[:300])

    job = service.train(dataset="digits", validation=held_out, epochs=3, average="ema", device="cpu")

    scores = use(service, job, "evaluate", dataset=held_out)
    assert scores["loss"] == pytest.approx(job["metrics"]["validation_loss"], rel=1e-5)
    assert scores["accuracy"] == job["metrics"]["accuracy"] > 0.9


def test_samples_may_be_flat_or_lack_their_channel(service, digits_job):
    digits = datasets.load_digits()

    replies = [
        use(service, digits_job, "predict", input=digits.data[:10].reshape(10, *shape).tolist())
        for shape in ([64], [8, 8], [1, 8, 8])
    ]

    assert replies[0] == replies[1] == replies[2]
    assert replies[0]["predictions"] == list(range(10))
    assert use(service, digits_job, "predict", input=[])["predictions"] == []


def test_rows_go_by_column_name_in_any_order_and_case(service, iris_job):
    names = ["sepal length (cm)", "sepal width (cm)", "petal length (cm)", "petal width (cm)"]
    row = {name.upper(): value for name, value in reversed(list(zip(names, [5.1, 3.5, "1.4", 0.2], strict=True)))}

    by_name = use(service, iris_job, "predict", rows=[row | {"note": "extra"}])

    assert by_name == use(service, iris_job, "predict", input=[[5.1, 3.5, 1.4, 0.2]])


def test_indices_go_through_an_embedding_and_a_recurrence(service):
    tokens = RNG.integers(1, 6, (300, 5))
    network = [
        {"type": "embedding", "embedding_dim": 8, "padding_idx": 0},
        {"type": "rnn", "hidden_size": 8, "output": "last"},
        "linear",
    ]

    job = service.train(dataset=service.upload_arrays(x=tokens, y=tokens[:, -1]), network=network)

    assert job["spec"]["network"][0]["num_embeddings"] == 6
    assert use(service, job, "predict", input=[[1, 2, 3, 4, 5], [5, 4, 2, 0, 0]])["predictions"] == [5, 2]
    assert "from 0 to 5" in service.refusal(f"jobs/{job['id']}/predict", input=[[1, 2, 3, 4, 6]])[1]


def test_labels_saved_as_floats_need_not_all_be_there(service):
    y = np.tile([-1.0, 0.0, 4.0], 40)
    job = service.train(dataset=service.upload_arrays(x=y, y=y), task="classification")

    scores = use(service, job, "evaluate", dataset=service.upload_arrays(x=[4.0], y=[4.0]))

    assert (scores["classes"], scores["accuracy"]) == ([-1, 0, 4], 1)


def test_a_model_outlives_its_dataset(service):
    dataset = service.upload_arrays(x=np.arange(40.0), y=np.arange(40) > 19)
    job = service.train(dataset=dataset)

    assert service.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert use(service, job, "predict", input=[0, 39])["predictions"] == [False, True]


@pytest.mark.parametrize(
    ("action", "body", "pointer", "words"),
    [
        ("predict", {}, "/input", "exactly one"),
        ("predict", {"input": [5.1, 3.5, 1.4, 0.2]}, "/input", "[rows, 4]"),
        ("predict", {"input": 1}, "/input", "batch"),
        ("predict", {"input": [[1, 2, "Infinity", 4]]}, "/input", "[0][2]"),
        ("predict", {"rows": [{"sepal length (cm)": 1}]}, "/rows/0/sepal width (cm)", "missing"),
        ("predict", {"rows": [FLOWER | {"sepal length (cm)": "1_0"}]}, "/rows/0/sepal length (cm)", "not a number"),
        ("predict", {"rows": [FLOWER | {"sepal length (cm)": True}]}, "/rows/0/sepal length (cm)", "not a number"),
        ("predict", {"dataset": "nothing"}, "/dataset", "no dataset"),
        ("evaluate", {"dataset": "wine"}, "/dataset", "'sepal length (cm)' is missing"),
    ],
)
def test_inputs_that_do_not_fit_are_pointed_at(service, iris_job, action, body, pointer, words):
    found, detail = service.refusal(f"jobs/{iris_job['id']}/{action}", **body)

    assert found == pointer
    assert words in detail


def test_a_sample_that_overflows_the_network_is_named(service, digits_job):
    pointer, detail = service.refusal(f"jobs/{digits_job['id']}/predict", input=[[0] * 64, [1e300] * 64])

    assert pointer == "/input"
    assert "row 1" in detail


def test_quantities_cannot_score_a_classifier(service, iris_job):
    dataset = service.upload_arrays(x=np.ones((3, 4)), y=np.array([0.1, 0.2, 0.3]))

    assert "quantities" in service.refusal(f"jobs/{iris_job['id']}/evaluate", dataset=dataset)[1]


def test_labels_that_were_never_trained_on_are_named(service, iris_job):
    dataset = service.upload_arrays(x=np.ones((2, 4)), y=np.array(["setosa", "rose"]))

    assert "lacks, 'rose';" in service.refusal(f"jobs/{iris_job['id']}/evaluate", dataset=dataset)[1]
