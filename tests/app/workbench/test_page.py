"""What every view shares: how it is served, links, snippets, the key, small screens."""

import ast
import json
import re

import pytest
from playwright.sync_api import expect

from tests.app.conftest import KEY
from tests.app.workbench.pages import (
    HOSTILE,
    PHONE,
    assert_fits_a_phone,
    button,
    download,
    field,
    figure,
    link,
    run_snippets,
    settle,
)
from tests.test_manual import ROOT

CALCULATORS = ["formulas", "convolution", "optimizers", "network"]


@pytest.mark.parametrize("path", ["/", "/web/index.html"])
def test_the_page_has_a_strict_policy(service, path):
    response = service.get(path)
    policy = response.headers["content-security-policy"]

    assert response.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in policy
    assert "trusted-types 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("path", ["/v1/nothing", "/nothing", "/web/nothing.js", "/web/%2e%2e/workbench.py"])
def test_unknown_paths_are_problems(service, path):
    response = service.get(path, headers={"Accept": "text/html"})

    assert (response.status_code, response.headers["content-type"]) == (404, "application/problem+json")


@pytest.mark.parametrize("view", CALCULATORS)
def test_both_snippets_get_the_replies_that_the_view_got(service, visit, tmp_path, view):
    page, responses = visit(service, "#network" if view == "formulas" else "#formulas"), []
    settle(page)
    page.on("response", lambda response: responses.append(response))
    page.get_by_role("link", name=view).click()
    expect(page).to_have_title(re.compile(view, re.I))
    settle(page)
    seen = [response.json() for response in responses if response.request.method == "POST"]

    curl, python = run_snippets(page, tmp_path)

    replies = json.loads(f"[{curl.replace('}{', '},{')}]")
    assert replies == [ast.literal_eval(line) for line in python.splitlines()]
    assert replies
    assert all(reply in seen for reply in replies)


def test_snippets_carry_any_text_unchanged(service, visit, tmp_path):
    page = visit(service)
    name = "".join(HOSTILE) + "\x1b[2J\x9b\u202e\\n😀"
    request = {"path": "jobs", "json": {"dataset": "iris", "epochs": 1, "name": name, "patience": None}}
    page.evaluate(
        """async (request) => {
            const panel = (await import("./web/parts/request.js")).requestPanel();
            panel.show(request);
            document.body.replaceChildren(panel);
        }""",
        request,
    )

    curl, python = run_snippets(page, tmp_path)

    assert json.loads(curl)["spec"]["name"] == ast.literal_eval(python)["spec"]["name"] == name
    assert not set("\x1b\x9b\u202e") & set(field(page, "Request").text_content())
    assert not list(tmp_path.iterdir())


def test_a_slow_reply_never_replaces_a_newer_one(service, visit):
    page, held = visit(service, "#network"), []
    settle(page)
    page.route("**/analyze", lambda route: held.append(route), times=1)

    for size in (11, 22):
        with page.expect_request("**/analyze"):
            body = {"network": {"type": "linear", "out_features": size}, "input_shape": [1, 4]}
            field(page, "Network as JSON").fill(json.dumps(body))
    expect(figure(page, "Output")).to_have_text("1 × 22")
    held[0].continue_()
    settle(page)

    expect(figure(page, "Output")).to_have_text("1 × 22")


@pytest.mark.parametrize(
    "fragment",
    [
        link("formulas", kind=HOSTILE[0]),
        link("formulas", spec={"type": HOSTILE[0]}),
        link("optimizers", runners=[None]),
        link("optimizers", start=["a"]),
    ],
)
def test_a_broken_link_says_so_and_offers_a_way_out(service, visit, fragment):
    page = visit(service, fragment)

    button(page, "Start over").click()

    expect(page.locator("line-chart canvas").first).to_be_visible()


@pytest.mark.parametrize(
    "fragment",
    ["#nowhere", '#formulas?spec={"ty', link("convolution", input_size=1e9), link("formulas", inputs=[], extra=1)],
)
def test_what_a_link_gets_wrong_falls_back_to_a_default(service, visit, fragment):
    page = visit(service, fragment)
    settle(page)

    expect(page.locator(".notice.error, .failure")).to_have_count(0)


@pytest.mark.parametrize("view", CALCULATORS)
def test_a_view_fits_a_phone_and_names_its_controls(service, visit, view):
    page = visit(service, f"#{view}", **PHONE)
    settle(page)

    assert_fits_a_phone(page)


def test_the_manuals_links_open_their_views(service, visit):
    links = re.findall(r"\[(\w+)\]\(http://localhost:8000/(#.+?)\)", (ROOT / "docs/workbench.md").read_text())

    for title, fragment in links:
        page = visit(service, fragment)
        settle(page)
        expect(page).to_have_title(f"{title} · modelmath")
        expect(page.locator(".notice.error")).to_have_count(0)
        expect(page).to_have_url(re.compile(re.escape(fragment)))
    assert [title for title, _ in links] == page.locator("nav a").all_inner_texts()


def test_it_asks_for_the_key_and_never_shows_it(locked, visit, tmp_path):
    page = visit(locked, "#network", refusals={401})
    field(page, "Key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
    field(page, "Key").fill(KEY)
    page.keyboard.press("Enter")
    settle(page)

    assert all("parameter_count" in text for text in run_snippets(page, tmp_path, MODELMATH_API_KEY=KEY))
    assert "def build(" in download(page, "Download as PyTorch").read_text()
    assert KEY not in page.content() + page.url
