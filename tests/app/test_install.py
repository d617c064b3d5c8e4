"""The package as users install it. The environment is new, but borrows this one's dependencies to stay quick."""

import shutil
import site
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live import MODELMATH, running

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    copy = tmp_path_factory.mktemp("source") / "modelmath"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Snapshot", cwd=copy)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_service_trains_in_a_folder_with_clashing_names(repository, tmp_path, source):
    pip, environment = (sys.executable, "-m", "pip"), tmp_path / "environment"
    target = f"git+file://{repository}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository)
        (target,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(*pip, "--python", environment, "install", "--no-deps", target)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])  # its own .pth files are not followed

    folder = tmp_path / "project"
    for clash in ("app.py", "schemas/__init__.py", "services/__init__.py", "signal.py", "torch.py"):
        (folder / clash).parent.mkdir(parents=True, exist_ok=True)
        (folder / clash).write_text("raise SystemExit('imported from the working directory')")

    with running(tmp_path / "data", command=(environment / "bin/modelmath", "serve"), cwd=folder) as service:
        job = service.train(dataset="digits")
        assert service.ask(f"jobs/{job['id']}/evaluate", dataset="digits")["accuracy"] > 0.98
        assert service.get("/docs").is_success
    assert run(environment / "bin/python", "-Ic", "import app; print(app.__file__)").startswith(str(packages))


MAKE_SERVE = f'exec make --old-file .venv/.service serve BIN="{Path(MODELMATH).parent}" ARGS="$*"'


@pytest.mark.parametrize(
    "command",
    [(sys.executable, "-m", "uvicorn", "app.main:app"), ("sh", "-c", MAKE_SERVE, "sh")],
    ids=["uvicorn", "make"],
)
def test_a_checkout_serves(tmp_path, command):
    with running(tmp_path, command, cwd=ROOT) as service:
        assert service.train(dataset="iris", epochs=1)["attempts"] == 1


@pytest.mark.parametrize(("name", "value"), [("MODELMATH_MAX_STEPS", "many"), ("MODELMATH_DATA_DIR", __file__)])
def test_a_wrong_setting_is_named(name, value):
    result = subprocess.run([MODELMATH, "serve"], env={name: value}, capture_output=True, text=True)

    assert result.returncode == 2
    assert result.stderr.startswith(f"{name}: ")


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("app.cli.main", {"torch", "numpy", "pydantic", "fastapi", "uvicorn", "schemas", "services"}),
        ("services.training.loop", {"sqlalchemy", "fastapi", "pybase64", "safetensors", "sklearn", "psutil", "orjson"}),
    ],
)
def test_imports_stay_light(module, absent):
    loaded = run(sys.executable, "-c", f"import sys, {module}; print(*sys.modules)").split()

    assert not absent & set(loaded)
