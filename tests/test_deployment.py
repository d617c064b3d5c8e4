"""What docs/operations.md tells operators: settings, metrics, the compose file, the proxy and the backup."""

import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from app.settings import Settings
from tests.app.conftest import KEY
from tests.live import MODELMATH, Service, free_port, running, wait_until
from tests.test_manual import ROOT, run_examples

PAGE = ROOT / "docs/operations.md"
SECRETS = ("MODELMATH_API_KEY", "POSTGRES_PASSWORD", "RAY_AUTH_TOKEN", "S3_SECRET_KEY")


def program(name):
    return shutil.which(name) or pytest.skip(f"needs `{name}` on PATH")


def table_under(heading):
    """The first two cells of each row whose first is a name."""
    section = PAGE.read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return dict(re.findall(r"^\| `(\w+)` \| ?(.*?) \|", section, re.M))


def test_every_setting_is_in_the_manual_with_its_default():
    documented = table_under("Settings") | table_under("Limits")

    assert set(documented) == {name.upper() for name in Settings.model_fields}
    for name, field in Settings.model_fields.items():
        number, _, unit = documented[name.upper()].strip("`").replace(",", "").partition(" ")
        value = str(int(number) * {"MiB": 2**20, "GiB": 2**30}[unit]) if unit else number
        assert field.default_factory or value == str(field.default), name


def test_every_metric_is_in_the_manual(service):
    served = re.findall(r"^# TYPE (modelmath\w+)", service.get("/metrics").text, re.M)

    assert set(table_under("Watching it")) == set(served)


def composed(folder, profile, **variables):
    """The compose file's services. Its own folder is not used, since a developer's `.env` may be there."""
    command = [program("docker-compose"), "--file", ROOT / "docker-compose.yml", "--project-directory", folder]
    variables |= {"COMPOSE_PROFILES": profile, "HOME": str(folder)}
    result = subprocess.run([*command, "config", "--format", "json"], env=variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("profile", ["", "gpu", "cluster", "cluster-gpu"])
def test_each_profile_opens_one_port_on_loopback_and_only_some_ask_for_gpus(tmp_path, profile):
    services = composed(tmp_path, profile).values()

    ports = [(port["host_ip"], port["published"]) for service in services for port in service.get("ports", ())]
    assert ports == [("127.0.0.1", "8000")]
    with_gpus = [service for service in services if "nvidia" in str(service.get("deploy"))]
    assert len(with_gpus) == ("gpu" in profile)
    assert all("cpu" not in service["build"]["args"]["TORCH_INDEX_URL"] for service in with_gpus)


def test_the_cluster_needs_its_secrets_and_gets_settings_that_the_service_takes(tmp_path, monkeypatch):
    secrets = dict.fromkeys(SECRETS, "0123abcd")
    services = composed(tmp_path, "cluster", **secrets)

    check = [part.replace("$$", "$") for part in services["secrets"]["command"]]
    assert subprocess.run(check, env=secrets).returncode == 0
    for name in SECRETS:
        assert subprocess.run(check, env=secrets | {name: ""}, capture_output=True).returncode == 1
    for name, value in services["api"]["environment"].items():
        assert not name.startswith("MODELMATH_") or name.removeprefix("MODELMATH_").lower() in Settings.model_fields
        monkeypatch.setenv(name, value)
    assert (Settings().executor, Settings().storage_url) == ("ray", "s3://modelmath")


@pytest.fixture
def proxied(tmp_path):
    """A client of a service behind nginx, under a prefix."""
    nginx, port = program("nginx"), free_port()
    with running(tmp_path / "data", (MODELMATH, "serve", "--root-path", "/prefix"), api_key=KEY) as service:
        site = (ROOT / "docs/nginx.conf").read_text().replace("listen 8000", f"listen 127.0.0.1:{port}")
        site = site.replace("location /", "location /prefix/").replace("http://api:8000", f"{service.base_url}/")
        folders = "".join(f"{kind}_temp_path .;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        alone = "daemon off; master_process off; user root; pid pid; events {}"  # it stays the user who starts it
        (tmp_path / "nginx.conf").write_text(f"{alone} http {{ access_log off; {folders} {site} }}")
        with (
            subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process,
            Service(base_url=f"http://127.0.0.1:{port}/prefix", timeout=600, trust_env=False) as client,
        ):
            client.process, client.log_path = process, service.log_path
            try:
                wait_until(client.is_up)
                yield client
            finally:
                process.kill()


def test_uploads_links_and_live_events_pass_through_the_proxy(proxied):
    assert proxied.get("/v1/jobs").status_code == 401
    assert "/prefix/openapi.json" in proxied.get("/docs").text
    proxied.headers["Authorization"] = f"Bearer {KEY}"
    assert proxied.upload(file=("a.csv", b"a,b\n" + b"1.25,2.5\n" * 250_000))["rows"] == 250_000

    created = proxied.post("/v1/jobs", json={"dataset": "iris", "epochs": 1_000_000})

    with proxied.stream("GET", proxied.base_url.join(f"{created.headers['location']}/events")) as events:
        assert "event: epoch" in events.iter_lines()


def test_a_backup_of_a_running_service_restores_and_an_older_version_refuses_it_once_upgraded(
    service, digits_job, tmp_path
):
    path = f"jobs/{digits_job['id']}/predict"

    run_examples(PAGE, service, tmp_path)

    with running(tmp_path / "backup") as restored:
        assert restored.ask(path, dataset="digits") == service.ask(path, dataset="digits")
    with closing(sqlite3.connect(tmp_path / "backup/modelmath.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(AssertionError, match="later version of modelmath"), running(tmp_path / "backup"):
        pass
