"""Settings, from MODELMATH_* environment variables."""

from pathlib import Path
from typing import Annotated

import platformdirs
from pydantic import AfterValidator, Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from schemas.limits import Limits


class Settings(BaseSettings, Limits):
    """Every limit is a setting too."""

    model_config = SettingsConfigDict(env_prefix="MODELMATH_", env_ignore_empty=True, frozen=True)

    data_dir: Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())] = Field(
        default_factory=lambda: platformdirs.user_data_path("modelmath")
    )
    api_key: SecretStr | None = None

    def limits(self) -> Limits:
        return Limits(**self.model_dump(include=set(Limits.model_fields)))
