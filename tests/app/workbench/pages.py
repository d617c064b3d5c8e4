"""Driving the workbench as a person would."""

import json
import mimetypes
import os
import re
import subprocess
import sys
from urllib.parse import urlencode

from playwright.sync_api import expect

HOSTILE = ["<img src=x onerror=alert(1)>", r"$\frac$", "=1+1", 'it\'s "$(touch ran)" `touch ran`; @a', "价格"]
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}


def link(view, **state):
    return f"#{view}?" + urlencode({k: v if isinstance(v, str) else json.dumps(v) for k, v in state.items()})


def settle(page):
    """Wait until the view shows the answer to what its controls say."""
    expect(page.locator(".view")).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def field(page, label):
    return page.get_by_label(label, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def figure(page, label):
    return page.locator(f".figures dt:text-is('{label}') + dd")


def rows(page, label):
    return [row.locator("td").all_inner_texts() for row in field(page, label).locator("tbody tr").all()]


def as_number(text):
    return float(text.replace("−", "-").replace(",", ""))


def download(page, name):
    with page.expect_download() as saved:
        button(page, name).click()
    return saved.value.path()


def drop(place, *paths):
    """Drag these files onto a place, and wait for what comes of it."""
    files = [[list(path.read_bytes()), path.name, mimetypes.guess_type(path)[0]] for path in paths]
    transfer = place.page.evaluate_handle(
        """(files) => {
            const transfer = new DataTransfer();
            for (const [data, name, type] of files) transfer.items.add(new File([new Uint8Array(data)], name, {type}));
            return transfer;
        }""",
        files,
    )
    place.dispatch_event("drop", {"dataTransfer": transfer})
    settle(place.page)


def assert_fits_a_phone(page):
    """Nothing is wider than the screen, and every control has a name."""
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    unnamed = r"- (textbox|combobox|slider|spinbutton|checkbox|radio|button)\b(?! \")"
    assert not re.findall(unnamed, page.locator("body").aria_snapshot())


def run_snippets(page, folder, **environment):
    """Run the request panel's curl, and then its Python. Give what each printed."""
    printed = []
    for language, command in {"curl": ["bash", "-ec"], "Python": [sys.executable, "-c"]}.items():
        page.get_by_role("radio", name=language).check()
        snippet = field(page, "Request").text_content()
        environment["PATH"] = os.environ["PATH"]
        result = subprocess.run([*command, snippet], cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, (snippet, result.stdout, result.stderr)
        printed.append(result.stdout)
    return printed
