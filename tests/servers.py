"""Real PostgreSQL, S3 and Ray servers for the cluster's tests. Each is on loopback, with its telemetry off."""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from tests.live import free_port, wait_until


def _program(name, package, *folders):
    path = os.pathsep.join([os.environ["PATH"], *map(str, folders)])
    return shutil.which(name, path=path) or pytest.skip(f"needs `{name}`, from {package}")


@contextmanager
def _started(command, is_up, ending=signal.SIGKILL, **options):
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=log, **options) as process,
    ):

        def is_ready():
            assert process.poll() is None, Path(log.name).read_text()
            return is_up()

        try:
            wait_until(is_ready)
            yield process
        finally:
            process.send_signal(ending)


class Restartable:
    """A server that runs within its `with` block, and that a test may take away for a while."""

    def __enter__(self):
        self._running = self._start()
        self._running.__enter__()
        return self

    def __exit__(self, *error):
        self._running.__exit__(*error)

    @contextmanager
    def away(self):
        self.__exit__(None, None, None)
        try:
            yield
        finally:
            self.__enter__()


class Postgres(Restartable):
    def __init__(self, folder):
        initdb = _program("initdb", "Debian's postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[-1:])
        self._programs, self._data = Path(initdb).resolve().parent, folder / "data"
        self._options = {"user": "nobody" if os.geteuid() == 0 else None, "cwd": folder}  # it refuses to run as root
        self.port, self.password = free_port(), secrets.token_hex()
        (folder / "password").write_text(self.password)
        if self._options["user"]:
            shutil.chown(folder, self._options["user"])
        options = ["--username=modelmath", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        subprocess.run([initdb, "--no-locale", *options, self._data], check=True, capture_output=True, **self._options)

    def url(self, database):
        return f"postgresql://modelmath:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_up(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True

    def _start(self):
        command = [self._programs / "postgres", "-D", self._data, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return _started(command, self._is_up, signal.SIGINT, **self._options)


class S3(Restartable):
    """In its `environment`, a client finds the bucket `modelmath`, and looks nowhere else."""

    def __init__(self, folder):
        self._weed, self._folder = _program("weed", "conda-forge's seaweedfs"), folder
        keys = {"accessKey": "test", "secretKey": secrets.token_hex()}
        identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        self._ports = {f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": keys["accessKey"],
            "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }

    def _has_bucket(self):
        with suppress(httpx.TransportError), httpx.Client(trust_env=False, timeout=60) as client:
            client.get(self.environment["AWS_ENDPOINT_URL"])
            first_file = f"http://127.0.0.1:{self._ports['filer.port']}/buckets/modelmath/ready"
            return client.put(first_file, content=b"ready").is_success

    def _start(self):
        options = self._ports | {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3.port.iceberg": 0}
        options |= {"master.telemetry": "false", "master.telemetry.url": "http://127.0.0.1:9"}
        options |= {"master.volumeSizeLimitMB": 256, "volume.max": 32, "volume.minFreeSpace": "100MiB"}
        options |= {"dir": ".", "s3.config": "s3.json", "filer.localSocket": "filer.sock", "s3.localSocket": "s3.sock"}
        options |= {"master.electionTimeout": "1s"}
        command = [self._weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
        return _started(command, self._has_bucket, cwd=self._folder, env={"HOME": str(self._folder)})


_RAY_HOST = """
import os, sys, ray
context = ray.init(
    address="local", include_dashboard=False, num_cpus=2, num_gpus=1, object_store_memory=2**27, log_to_driver=False
)
with open("address.new", "w") as file:
    file.write(context.address_info["gcs_address"])
os.rename("address.new", "address")
sys.stdin.read()
"""


class Ray:
    """A cluster of one node with two CPUs and one GPU that is only a number."""

    def __init__(self, process, address, environment):
        self._process, self.address, self.environment = process, address, environment

    def processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def trainers(self):
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                found += [process] * "".join(process.cmdline()).startswith("ray::Trainer")
        return found


@contextmanager
def ray_server(environment):
    """Without every one of these settings, Ray asks clouds' metadata addresses and reports to a statistics server."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:  # short: it holds sockets
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = environment | {
            "HOME": home,
            "XDG_CACHE_HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
        }
        address = Path(home, "address")
        options = {"cwd": home, "env": os.environ | environment, "stdin": subprocess.PIPE}
        with _started([sys.executable, "-c", _RAY_HOST], address.exists, **options) as process:
            cluster = Ray(process, address.read_text(), environment)
            try:
                yield cluster
            finally:
                for child in cluster.processes():
                    with suppress(psutil.NoSuchProcess):
                        child.kill()
