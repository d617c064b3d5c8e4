"""Run the `curl` examples of the README and the docs. A line that starts with `# ` must appear in the output."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def examples(page):
    return "".join(block for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.S) if "curl" in block)


@pytest.mark.parametrize(
    "page",
    [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if examples(page)],
    ids=lambda p: p.name,
)
def test_the_examples_print_what_the_page_says(service, page, tmp_path):
    script = examples(page).replace("localhost:8000", f"localhost:{service.base_url.port}")
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    result = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    promised = re.findall(r"^# (.+)", script, re.M)
    assert promised
    assert [line for line in promised if line not in result.stdout] == [], result.stdout[-2000:]
    assert result.stdout.count('"type":"about:blank"') == sum('"pointer"' in line for line in promised)
