"""Each released version's data folder still opens, predicts what it did, and resumes its paused job."""

import json
import zipfile
from pathlib import Path

import pytest

from app import __version__
from tests.live import running

VERSIONS = {__version__, *(path.stem for path in Path(__file__).parent.glob("*.zip"))}


def assert_holds(reply, recorded, place=""):
    """A reply may have gained fields, and another processor may round differently."""
    if isinstance(recorded, dict):
        for name, value in recorded.items():
            assert_holds(reply[name], value, f"{place}/{name}")
    elif isinstance(recorded, list):
        for index, pair in enumerate(zip(reply, recorded, strict=True)):
            assert_holds(*pair, f"{place}/{index}")
    else:
        assert reply == (pytest.approx(recorded, rel=1e-4, abs=1e-6) if isinstance(recorded, float) else recorded), (
            place
        )


@pytest.mark.parametrize("version", sorted(VERSIONS))
def test_a_stored_folder_predicts_and_resumes(tmp_path, version):
    with zipfile.ZipFile(Path(__file__).with_name(f"{version}.zip")) as archive:
        archive.extractall(tmp_path)
    recorded = json.loads((tmp_path / "recorded.json").read_text())
    job_id = recorded["paused"]["id"]

    with running(tmp_path / "data") as service:
        for path, reply in recorded["lists"].items():
            assert_holds(service.get(f"/v1/{path}").json(), reply, path)
        for call in recorded["calls"]:
            assert_holds(service.ask(call["path"], **call["body"]), call["reply"], call["path"])

        paused = service.ask(f"jobs/{job_id}/resume")
        job = service.finish(job_id)

        # Starting over, for want of a readable checkpoint, would add a warning.
        assert (job["status"], job["attempts"], job["warnings"]) == ("succeeded", 2, paused["warnings"]), job["error"]
        losses = [epoch["validation_loss"] for epoch in service.epochs(job_id)]
        assert losses == pytest.approx(recorded["paused"]["losses"], rel=1e-3)
