"""One model of each kind, trained with defaults."""

import pytest

from tests.services.training import data


@pytest.fixture(scope="session")
def table_job(service):
    return service.train(
        dataset=service.upload(file=("houses.csv", data.as_csv(data.houses(400))))["id"], target="price"
    )


@pytest.fixture(scope="session")
def text_job(service):
    dataset = service.upload(file=("reviews.csv", data.as_csv(data.reviews(120))))
    return service.train(dataset=dataset["id"], target="标签")


@pytest.fixture(scope="session")
def image_job(service):
    return service.train(dataset=service.upload(file=data.stripes_zip(80))["id"])


@pytest.fixture(scope="session")
def corpus_job(service):
    return service.train(
        dataset=service.upload(file=("fox.txt", data.CORPUS.encode()))["id"], epochs=8, context_length=16
    )
