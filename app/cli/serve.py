"""`modelmath serve`. Its imports are inside the command, so that the client commands start at once."""

import os
import secrets
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app import PRELOADED

if TYPE_CHECKING:
    from app.settings import Settings

_SHUTDOWN_SECONDS = 3  # an event stream stays open until its job ends, so don't wait for those


def kept_key(data_dir: Path) -> str:
    """The key that this data folder was given before, or a new one that only this user can read."""
    path = data_dir / "api-key"
    if not path.exists() or not path.read_text().strip():
        path.touch(mode=0o600)
        path.write_text(secrets.token_urlsafe(32) + "\n")
    return path.read_text().strip()


def _usable_settings() -> "Settings":
    """The settings, with a data folder that can be written to. A wrong one is named, and ends the command."""
    from pydantic import ValidationError

    from app.settings import Settings

    try:
        settings = Settings()
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=settings.data_dir).close()
    except ValidationError as error:
        for fault in error.errors():
            names = "".join(f"MODELMATH_{str(name).upper()}: " for name in fault["loc"][:1])
            typer.echo(names + fault["msg"].removeprefix("Value error, "), err=True)
    except OSError as error:
        typer.echo(f"MODELMATH_DATA_DIR: expected a folder that this user can write to, but: {error}", err=True)
    else:
        return settings
    raise typer.Exit(2)


def serve(
    host: Annotated[
        str, typer.Option(help="The address to listen on. Beyond loopback, clients need a key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    root_path: Annotated[str, typer.Option(help="The prefix that a proxy strips, such as /modelmath.")] = "",
    access_log: Annotated[bool, typer.Option(help="Log every request, not only those that are refused.")] = False,
) -> None:
    """Run the service. Settings are MODELMATH_* environment variables."""
    from services.processes import start_forkserver

    settings = _usable_settings()
    start_forkserver(PRELOADED)  # first, so that it imports torch while this process does

    import uvicorn

    from app.access import is_loopback

    if settings.api_key is None and not is_loopback(host):
        os.environ["MODELMATH_API_KEY"] = key = kept_key(settings.data_dir)
        typer.echo(f"Listening beyond this machine, so clients must send:  Authorization: Bearer {key}")
    uvicorn.run(
        "app.main:app",
        host=host,
        port=port,
        root_path=root_path.rstrip("/"),
        access_log=access_log,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
