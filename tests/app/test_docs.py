import jsonschema
import pytest
from playwright.sync_api import expect

from tests.app.conftest import KEY
from tests.test_cases import CASES


@pytest.fixture(scope="module")
def document(service):
    return service.get("/openapi.json").json()


def validate(document, value, content):
    media = next(iter(content.values()))  # JSON comes first
    jsonschema.Draft202012Validator(media["schema"] | {"components": document["components"]}).validate(value)


def test_every_example_works_and_its_reply_fits_the_document(service, document, digits_job):
    posts = {path: item["post"] for path, item in document["paths"].items() if "post" in item}
    with_json = {path: post for path, post in posts.items() if "application/json" in str(post.get("requestBody"))}
    assert len(with_json) >= 11

    for path, operation in with_json.items():
        name = operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        (body,) = document["components"]["schemas"][name]["examples"]
        validate(document, body, operation["requestBody"]["content"])
        response = service.post(path.format(job_id=digits_job["id"]), json=body)
        assert response.is_success, (path, response.text)
        if response.headers["content-type"] == "application/json":
            validate(document, response.json(), operation["responses"][str(response.status_code)]["content"])


def test_the_worked_cases_fit_the_document(service, document):
    for case in CASES:
        operation, response = document["paths"][case["path"]]["post"], service.post(case["path"], json=case["body"])
        content = operation["responses"]["200" if response.is_success else "4XX"]["content"]
        assert list(content) == [response.headers["content-type"]]
        validate(document, response.json(), content)


def test_operation_ids_are_plain_and_unique(document):
    ids = [operation["operationId"] for item in document["paths"].values() for operation in item.values()]

    assert "evaluate_activation" in ids
    assert len(set(ids)) == len(ids)


def test_docs_take_the_key_and_run_an_example_in_a_browser_without_leaving_the_service(locked, visit):
    page = visit(locked, "docs", refusals={401})
    page.get_by_text("/v1/activations/evaluate").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("key is missing")

    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".modal-ux .btn-done").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("0.8807970779778823")
