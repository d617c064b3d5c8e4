"""The Train view, from a dropped file to a downloaded model."""

import ast
import io
import json
import re
import zipfile
from urllib.parse import parse_qs

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from playwright.sync_api import expect

from tests.app.conftest import KEY
from tests.app.workbench.pages import (
    HOSTILE,
    PHONE,
    as_number,
    assert_fits_a_phone,
    button,
    download,
    drop,
    field,
    figure,
    link,
    rows,
    run_snippets,
    settle,
)
from tests.helpers import read_csv, write_csv

TARGET, SIZE, COLOUR, *NOISE = HOSTILE
LABELS = HOSTILE[:3]


@pytest.fixture
def table(tmp_path):
    """Every name and label is hostile. The size decides the label."""
    random = np.random.default_rng(0)
    cells = [
        [f"r{row}", LABELS[row % 3], round(10 * (row % 3) + random.random(), 3), random.choice(HOSTILE), 1, row % 7]
        for row in range(150)
    ]
    path = tmp_path / f"{TARGET}, '$(touch ran)'; 表.csv"
    path.write_bytes(write_csv([["row_id", *HOSTILE], *cells]))
    return path


@pytest.fixture
def endless(service):
    """A link to a job that would train for days. Whatever is started from it is cancelled afterwards."""
    yield link("train", dataset="iris", recipe={"epochs": 1_000_000, "name": "endless"})
    for job in service.get("/v1/jobs").json()["items"]:
        if job["spec"]["name"] == "endless":
            service.post(f"/v1/jobs/{job['id']}/cancel")


def state(page, name):
    expect(page).to_have_url(re.compile(f"[?&]{name}="))
    return parse_qs(page.url.partition("?")[2])[name][0]


def wait_for(page, status):
    expect(page.locator(".run .badge")).to_have_text(status)


def train(page, service):
    """Press the button, and give the finished job."""
    settle(page)
    button(page, "Train").press("Enter")
    job = service.finish(state(page, "job"))
    assert job["status"] == "succeeded", job["error"]
    expect(page.get_by_role("heading", name="Try it")).to_be_visible()
    settle(page)
    return job


def answer(page):
    return page.locator(".answer dd")


def column_names(page):
    settle(page)
    return page.locator(".column b").all_text_contents()


def type_option(page, label, text):
    field(page, label).fill(text)
    field(page, label).press("Enter")
    settle(page)


def test_from_a_dropped_csv_to_a_downloaded_model(service, visit, table):
    page = visit(service, "#train")
    drop(page.locator(".welcome"), table)

    assert column_names(page) == ["row_id", *HOSTILE]
    assert rows(page, "First rows") == read_csv(table.read_bytes())[1:6]
    expect(field(page, "Use of row_id")).to_have_value("ignored")
    expect(button(page, "Train")).to_be_disabled()

    field(page, "Target").select_option(TARGET)
    field(page, f"Use of {NOISE[0]}").select_option("ignored")
    field(page, f"Use of {NOISE[1]}").select_option("category")
    job = train(page, service)

    uses = ["ignored", "target", "number", "category", "ignored", "category"]
    assert job["spec"]["columns"] == dict(zip(["row_id", *HOSTILE], uses, strict=True))
    expect(page.locator(".run h2")).to_have_text(f"{table.name} → {TARGET}")
    expect(page.locator(".history [aria-current] b")).to_have_text(f"{table.name} → {TARGET}")
    assert as_number(figure(page, "Validation loss").inner_text()) == pytest.approx(
        job["metrics"]["validation_loss"], rel=0.01
    )

    assert page.locator(".fields.row label").all_text_contents() == [SIZE, COLOUR, NOISE[1]]
    for size, label in zip(("20.5", "10.5", "0.5"), reversed(LABELS), strict=True):
        field(page, SIZE).fill(size)
        expect(answer(page)).to_have_text(label)

    drop(page.locator(".trial .drop"), table)
    expected = [[str(row + 2), f"r{row}", label] for row, label in enumerate((LABELS * 50)[:100])]
    assert [row[:3] for row in rows(page, "Predictions")] == expected
    assert [row[0] for row in read_csv(download(page, "Download as CSV").read_bytes())[1:4]] == [*LABELS[:2], "'=1+1"]

    button(page, "Score it").click()
    settle(page)
    assert rows(page, "Confusion matrix") == [
        [actual, *("50" if actual == predicted else "·" for predicted in sorted(LABELS))] for actual in sorted(LABELS)
    ]
    assert download(page, "Confusion matrix as PNG").read_bytes().startswith(b"\x89PNG")
    assert len(read_csv(download(page, "Curves as CSV").read_bytes())) == 1 + len(service.epochs(job["id"]))

    assert safetensors.numpy.load_file(download(page, "safetensors"))
    exported = service.get(f"/v1/jobs/{job['id']}/export?format=python").content
    assert download(page, "Python package").read_bytes() == exported
    expect(page.locator("main img, main math, .notice.error")).to_have_count(0)

    page.reload()
    expect(answer(page)).to_have_text(LABELS[0])
    expect(field(page, "Target")).to_have_value(TARGET)
    expect(field(page, f"Use of {NOISE[1]}")).to_have_value("category")


def test_each_snippet_repeats_the_whole_session_with_the_key(locked, visit, table, tmp_path):
    page = visit(locked, link("train", recipe={"epochs": 2}), refusals={401})
    field(page, "Key").fill(KEY)
    page.keyboard.press("Enter")
    field(page, "Drop a file, or choose one").set_input_files(table)
    field(page, "Target").select_option(TARGET)
    type_option(page, "Missing values", '@x; "y", <z')
    with page.expect_response("**/predict") as predicted:
        button(page, "Train").click()
    weights = safetensors.numpy.load_file(download(page, "safetensors"))

    curl, python = run_snippets(page, tmp_path, MODELMATH_API_KEY=KEY)

    assert json.loads(curl) == ast.literal_eval(python) == predicted.value.json()
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "model.safetensors"), weights)
    assert {path.name for path in tmp_path.iterdir()} == {table.name, "model.safetensors"}
    assert not re.search(f"{KEY}|job_|ds_", field(page, "Request").text_content())
    jobs = locked.get("/v1/jobs?limit=3", headers={"Authorization": f"Bearer {KEY}"}).json()["items"]
    assert len({job["spec"]["dataset"] for job in jobs}) == 3


def test_a_refused_or_misread_file_is_mended_with_options(service, visit, tmp_path):
    lines = [f"{'n/d' if row == 3 else f'{row},125'};0{row % 9 + 1}/02/2024;{2 * row}" for row in range(60)]
    (path := tmp_path / "mended.csv").write_text("\n".join(["size;day;price", *lines]))
    page = visit(service, "#train", refusals={422})
    drop(page.locator(".welcome"), path)

    expect(page.locator(".data .notice.error")).to_contain_text("'n/d' in the column 'size'")
    type_option(page, "Types", "size: category")
    expect(page.locator(".data .notice.error")).to_contain_text("day_first")
    field(page, "Dates").select_option("day first")
    expect(field(page, "Use of size")).to_have_value("category")
    type_option(page, "Missing values", "n/d")
    type_option(page, "Types", "")
    expect(field(page, "Types")).to_be_focused()
    assert rows(page, "First rows")[2:4] == [["2.125", "2024-02-03", "4"], ["missing", "2024-02-04", "6"]]
    uploads = [item for item in service.get("/v1/datasets").json()["items"] if item["name"] == path.name]
    assert len(uploads) == 1

    field(page, "Target").select_option("price")
    job = train(page, service)
    (price,) = service.ask(f"jobs/{job['id']}/predict", rows=[{"size": "0,125", "day": "01/02/2024"}])["predictions"]
    assert as_number(answer(page).inner_text()) == pytest.approx(price, rel=1e-3)

    type_option(page, "Column names", "a, b, constructor")
    assert column_names(page) == ["a", "b", "constructor"]
    expect(field(page, "Use of constructor")).to_have_value("number")
    assert service.get(f"/v1/datasets/{job['spec']['dataset']}").status_code == 200


def test_a_zip_of_images_on_a_phone(service, visit, tmp_path):
    colours, random = {"红": (220, 0, 0), TARGET: (0, 0, 220)}, np.random.default_rng(0)

    def picture(colour):
        Image.fromarray(random.integers(30, size=(12, 12, 3), dtype=np.uint8) + np.uint8(colour)).save(
            file := io.BytesIO(), "png"
        )
        return file.getvalue()

    with zipfile.ZipFile(tmp_path / "colours.zip", "w") as archive:
        for name, colour in colours.items():
            (tmp_path / f"{name}.png").write_bytes(picture(colour))
            for number in range(20):
                archive.writestr(f"{name}/{number}.png", picture(colour))
    page = visit(service, "#train", **PHONE)
    drop(page.locator(".welcome"), tmp_path / "colours.zip")
    expect(page.locator(".data .tags span")).to_have_text(sorted(colours))
    type_option(page, "Image size", "8 × 6")
    expect(figure(page, "Shape")).to_have_text("3 × 8 × 6")
    train(page, service)

    drop(page.locator(".trial .drop"), tmp_path / "红.png")
    expect(answer(page)).to_have_text("红")
    expect(page.get_by_alt_text("红.png")).to_have_js_property("naturalWidth", 12)
    drop(page.locator(".trial .drop"), *(tmp_path / f"{name}.png" for name in colours))
    assert [row[:2] for row in rows(page, "Predictions")] == [[f"{name}.png", name] for name in colours]
    assert_fits_a_phone(page)


def test_a_text_in_another_encoding_is_learned_and_continued(service, visit, tmp_path):
    line = f"Жили-были {TARGET}"
    (path := tmp_path / "tale.txt").write_bytes(f"{line}\n".encode("cp1251") * 200)
    page = visit(service, link("train", recipe={"epochs": 1}), refusals={422}, **PHONE)
    drop(page.locator(".welcome"), path)
    type_option(page, "Encoding", "cp1251")
    assert field(page, "First lines").text_content().splitlines()[:2] == [line, line]
    job = train(page, service)

    field(page, "Prompt").fill(TARGET)
    with page.expect_request("**/generate") as request:
        button(page, "Generate").click()
    settle(page)

    expected = service.ask(f"jobs/{job['id']}/generate", **request.value.post_data_json)["text"]
    assert page.locator(".written").text_content() == expected
    assert expected.startswith(TARGET)
    assert as_number(figure(page, "Perplexity").inner_text()) == pytest.approx(job["metrics"]["perplexity"], rel=0.01)
    assert_fits_a_phone(page)


def test_a_job_is_watched_paused_resumed_and_cancelled_by_keyboard(service, visit, endless):
    page = visit(service, endless)
    settle(page)
    button(page, "Train").press("Enter")
    expect(page.locator(".run canvas:visible")).to_have_count(2)

    button(page, "Pause").press("Enter")
    wait_for(page, "paused")
    paused = service.job(state(page, "job"))
    assert paused["status"] == "paused"
    expect(page.locator(".pace")).to_have_text(f"Epoch {paused['progress']['epoch']:,} of 1,000,000")

    expect(button(page, "Resume")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".pace")).to_contain_text("samples a second")
    button(page, "Cancel").press("Enter")
    wait_for(page, "cancelled")

    expect(page.locator(".pace")).to_contain_text(f"{len(service.epochs(paused['id'])):,} epoch")
    expect(page.locator(".history [aria-current] .badge")).to_have_text("cancelled")
    assert service.job(paused["id"])["attempts"] == 2


def test_a_link_to_a_job_survives_a_broken_stream_and_takes_a_drawing(service, visit, digits_job):
    page, path = visit(service, "#formulas"), f"/v1/jobs/{digits_job['id']}"
    start = "\n\n".join(service.get(f"{path}/events").text.split("\n\n")[:3]) + "\n\n"
    page.route(f"**{path}/events", lambda route: route.fulfill(content_type="text/event-stream", body=start), times=1)

    with page.expect_request(lambda request: request.headers.get("last-event-id", "0") != "0"):
        page.goto(f"{service.base_url}/{link('train', job=digits_job['id'])}")
    expect(page.locator(".pace")).to_contain_text(f"{len(service.epochs(digits_job['id']))} epochs in")
    expect(field(page, "Dataset")).to_have_value("digits")

    for key in [*["ArrowUp"] * 4, "Shift+ArrowUp", *["Shift+ArrowDown"] * 7]:
        page.locator(".pad").press(key)
    settle(page)
    expect(answer(page)).to_have_text("1")
    button(page, "Clear").click()
    expect(answer(page)).to_have_count(0)


def test_an_array_takes_a_sample_as_json(service, visit):
    x = np.random.default_rng(0).normal(size=(100, 2))
    page = visit(service, link("train", dataset=service.upload_arrays(x=x, y=3 * x), recipe={"epochs": 1}))
    job = train(page, service)

    field(page, "A sample, as JSON").fill("[1, -1]")
    settle(page)

    (expected,) = service.ask(f"jobs/{job['id']}/predict", input=[[1, -1]])["predictions"]
    assert list(map(as_number, answer(page).inner_text().split(", "))) == pytest.approx(expected, rel=0.01)


def test_what_is_wrong_with_a_job_is_said_before_or_after_it_runs(service, visit):
    page = visit(service, "#train", refusals={422}, **PHONE)
    page.get_by_role("button", name="diabetes").last.click()
    page.get_by_text("A network of your own").click()

    field(page, "Network as JSON").fill('["linnear"]')
    expect(page.locator(".picker .notice.error")).to_contain_text("Did you mean 'linear'?")
    field(page, "Network as JSON").fill('["linear"]')
    expect(page.locator(".tags span")).to_have_text(["linear1"])
    field(page, "Optimizer").select_option("sgd")
    field(page, "lr").fill("1e9")
    settle(page)
    button(page, "Train").click()

    wait_for(page, "failed")
    expect(page.locator(".run .notice.error")).to_have_text(
        service.job(state(page, "job"))["error"]["detail"].replace("`", ""), ignore_case=True
    )
    assert_fits_a_phone(page)


def test_a_job_outlives_its_data(service, visit):
    cells = [["size", "label"], *([row, row > 20] for row in range(40))]
    dataset = service.upload(file=("gone.csv", write_csv(cells)))["id"]
    job = service.train(dataset=dataset, target="label")
    service.delete(f"/v1/datasets/{dataset}")
    page = visit(service, "#train")

    page.locator(".history button", has_text="deleted data → label").first.click()
    field(page, "size").fill("39")

    expect(answer(page)).to_have_text("True", ignore_case=True)
    assert state(page, "job") == job["id"]


def test_a_link_to_nothing_says_so(service, visit):
    page = visit(service, link("train", dataset=TARGET, job="../jobs"), refusals={404})

    expect(page.locator(".welcome .notice.error")).to_contain_text(TARGET)
    expect(page.locator(".run .notice.error")).to_be_visible()
