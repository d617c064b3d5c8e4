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


def example_of(document, schema):
    """What /docs fills a field with."""
    if "$ref" in schema:
        return example_of(document, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
    return (schema.get("examples") or schema["enum"])[0]


def example_request(document, operation, file):
    """httpx's arguments for what Execute sends, but for the ids."""
    required = [part for part in operation.get("parameters", ()) if part.get("required") and "_id" not in part["name"]]
    request = {"params": {part["name"]: example_of(document, part["schema"]) for part in required}}
    match operation.get("requestBody", {}).get("content"):
        case {"application/json": {"schema": schema}} as content:
            request["json"] = example_of(document, schema)
            validate(document, request["json"], {"": content["application/json"]})
        case {"multipart/form-data": {"schema": schema}}:
            request |= {"files": {"file": file}, "data": {"options": schema["properties"]["options"]["examples"][0]}}
    return request


def test_every_example_works_and_its_reply_fits_the_document(service, document, digits_job):
    text = ("text.txt", b"The quick brown fox jumps over the lazy dog.\n" * 40)
    writer = service.train(dataset=service.upload(file=text)["id"], epochs=1)
    endless = service.ask("jobs", dataset="iris", epochs=1_000_000)
    moves = ["pause_job", "resume_job", "cancel_job", "delete_job"]
    jobs = {"generate_with_job": writer} | dict.fromkeys(moves, endless)
    operations = {
        operation["operationId"]: (method, path, operation)
        for path, item in document["paths"].items()
        for method, operation in item.items()
    }

    for name in dict.fromkeys([*moves, *operations]):
        method, path, operation = operations[name]
        request = example_request(document, operation, text)
        ids = {"job_id": jobs.get(name, digits_job)["id"], "dataset_id": writer["spec"]["dataset"]}
        in_path = {field: request["params"].pop(field) for field in list(request["params"]) if f"{{{field}}}" in path}

        response = service.request(method, path.format(**ids, **in_path), **request)

        assert response.is_success, (name, response.text)
        content = operation["responses"][str(response.status_code)].get("content", {})
        assert not response.content or response.headers["content-type"].partition(";")[0] in content, name
        if response.content and response.headers["content-type"] == "application/json":
            validate(document, response.json(), content)


def test_the_worked_cases_fit_the_document(service, document):
    for case in CASES:
        operation, response = document["paths"][case["path"]]["post"], service.post(case["path"], json=case["body"])
        content = operation["responses"]["200" if response.is_success else "4XX"]["content"]
        assert next(iter(content)) == response.headers["content-type"]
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
