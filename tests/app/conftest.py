import re
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.live import running
from tests.test_manual import ROOT

KEY = "open-sesame"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 120_000


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    """A server with a key, under plain uvicorn, which logs every request. Its client doesn't send the key."""
    command = (sys.executable, "-m", "uvicorn", "app.main:app")
    with running(tmp_path_factory.mktemp("data"), command=command, cwd=ROOT, api_key=f"{KEY}\n") as service:
        yield service


@pytest.fixture(scope="module")
def browser():
    """Per module, since Playwright keeps an event loop running in this thread."""
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def visit(browser):
    """Open a service's page. The test fails on a console error, an alert, or a request to another host.

    Chromium logs every refusal as an error, so a test that provokes some names their statuses in `refusals`.
    """
    pages, faults = [], []

    def open_page(service, path="", refusals=(), **options):
        own = (f"{service.base_url}/", f"blob:{service.base_url}/", "data:")

        def check_message(message):
            status = re.search(r"responded with a status of (\d+)", message.text)
            if message.type == "error" and not (status and int(status[1]) in refusals):
                faults.append(message.text)

        page = browser.new_page(**{"reduced_motion": "reduce"} | options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", check_message)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(f"alert {dialog.message}"), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(f"{service.base_url}/{path}")
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []
