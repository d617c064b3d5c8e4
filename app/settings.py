"""Settings, from MODELMATH_* environment variables."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import platformdirs
from pydantic import AfterValidator, Field, SecretStr
from pydantic_core import PydanticCustomError
from pydantic_settings import BaseSettings, SettingsConfigDict

from schemas.limits import GIB, Limits


def _refusal(detail: str) -> PydanticCustomError:
    return PydanticCustomError("invalid", "{detail}", {"detail": detail})


def _require(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise _refusal(f"this needs the `{extra}` extra; in modelmath's source folder, run: pip install '.[{extra}]'")


def _check_database_url(url: SecretStr) -> SecretStr:
    scheme, _, rest = url.get_secret_value().partition("://")
    if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        if rest.count("@") > 1:  # part of the password would be taken for the host, and be printed as such
            raise _refusal("the URL has more than one @; in a user name or password, write it as %40")
        _require("postgres", "psycopg")
    elif scheme != "sqlite" or not rest.startswith("//"):
        raise _refusal("expected postgresql://user:password@host/database or sqlite:////absolute/path")
    return url


def _check_storage_url(url: str) -> str:
    if url.startswith("s3://") and url.removeprefix("s3://").strip("/") and "@" not in url:
        _require("s3", "s3fs")
    elif not url.removeprefix("file://").startswith("/"):
        raise _refusal("expected s3://bucket/prefix, with its keys in the AWS_* variables, or an absolute path")
    return url


def _check_executor(executor: str) -> str:
    if executor == "ray":
        _require("ray", "ray")
    return executor


class Settings(BaseSettings, Limits):
    """Every limit is a setting too."""

    model_config = SettingsConfigDict(
        env_prefix="MODELMATH_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = Field(
        default_factory=lambda: platformdirs.user_data_path("modelmath")
    )
    api_key: SecretStr | None = None

    database_url: Annotated[SecretStr, AfterValidator(_check_database_url)] | None = None
    """PostgreSQL, for several replicas. Without it, SQLite in the data folder."""
    storage_url: Annotated[str, AfterValidator(_check_storage_url)] | None = None
    """Where datasets, checkpoints and models are kept. Without it, in the data folder."""
    storage_cache_bytes: int = Field(20 * GIB, ge=0)
    """How much each machine keeps of the files that it fetched from S3."""
    executor: Annotated[Literal["local", "ray"], AfterValidator(_check_executor)] = "local"
    ray_address: str = "auto"
    """A running cluster, as `ray.init` takes it."""

    checkpoint_seconds: float = Field(20, gt=0)
    """Training time between a job's checkpoints."""
    lease_seconds: float = Field(15, ge=2)
    """How long a training process may stay silent before it is replaced."""
    shutdown_seconds: float = Field(20, ge=0)
    """How long a stopping service waits for its jobs' checkpoints."""
    max_job_memory_bytes: int | None = Field(None, gt=0)
    """What a job on the CPU may allocate. Without it, nine tenths of its machine's or container's memory."""

    def limits(self) -> Limits:
        return Limits(**self.model_dump(include=set(Limits.model_fields)))
