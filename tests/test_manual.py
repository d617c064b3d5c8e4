"""Run the examples of the README and the docs.

A page's `sh` and `python` blocks run in order, in one shell. A line that starts with `# ` must appear in their output.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]

# These install, start or measure things. app/test_install.py runs the ways to serve, and test_deployment.py reads
# the compose file.
SET_UP = re.compile(r"^(make|pip install|docker compose|modelmath serve)\b.*\n", re.M)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)
    return [(language, code) for language, code in found if not languages or language in languages]


def script_of(page):
    return "".join(
        SET_UP.sub("", code) if language == "sh" else f"python3 - <<'END_OF_EXAMPLE'\n{code}END_OF_EXAMPLE\n"
        for language, code in blocks(page, "sh", "python")
    )


def run_examples(page, service, folder):
    """Give all that the examples print."""
    script = re.sub(r"(localhost|127\.0\.0\.1):8000", f"localhost:{service.base_url.port}", script_of(page))
    (folder / "docs").symlink_to(ROOT / "docs")
    environment = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "MODELMATH_URL": str(service.base_url),
        "MODELMATH_DATA_DIR": psutil.Process(service.process.pid).environ()["MODELMATH_DATA_DIR"],
    }
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "errors": "replace"}
    result = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, **options)
    assert result.returncode == 0, result.stdout[-2000:]
    return result.stdout


@pytest.mark.parametrize("page", list(filter(script_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_print_what_the_page_says(service, page, tmp_path):
    printed = run_examples(page, service, tmp_path)

    promised = re.findall(r"^# (.+)", script_of(page), re.M)
    assert promised
    assert [line for line in promised if line not in printed] == [], printed[-2000:]
    refusals = [line for line in promised if re.search(r'"pointer"|"status":4', line)]
    assert printed.count('"type":"about:blank"') == len(refusals), printed[-2000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_the_tests_and_every_link_leads_somewhere(page):
    assert {language for language, _ in blocks(page)} <= {"sh", "python", "json", "text", ""}
    for _, code in blocks(page, "json"):
        json.loads(code)
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists()
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"^#+ (.+)", target.read_text(), re.M)
        ]
