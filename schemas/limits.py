"""Every limit, as one frozen value. Each field is also a setting: `max_numbers` is MODELMATH_MAX_NUMBERS."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from schemas.errors import Busy, InvalidInput, ModelmathError, TooLarge

MIB = 2**20
GIB = 2**30

Countable = Literal[
    "max_body_bytes",
    "max_upload_bytes",
    "max_dataset_bytes",
    "max_numbers",
    "max_steps",
    "max_layers",
    "max_nesting",
    "max_queued_jobs",
    "max_waiting_calculations",
    "max_pending_bytes",
]

_REFUSALS: dict[Countable, tuple[type[ModelmathError], str]] = {
    "max_body_bytes": (TooLarge, "bytes of JSON; pack tensors as base64 or send less"),
    "max_upload_bytes": (TooLarge, "bytes uploaded; send a smaller file"),
    "max_dataset_bytes": (TooLarge, "bytes once unpacked; send fewer rows or a smaller dtype"),
    "max_numbers": (InvalidInput, "numbers; ask for fewer at a time"),
    "max_steps": (InvalidInput, "steps over all runs; ask for fewer"),
    "max_layers": (InvalidInput, "layers once expanded; use fewer"),
    "max_nesting": (InvalidInput, "levels of nested blocks; flatten them"),
    "max_queued_jobs": (Busy, "queued jobs; try again when some have finished"),
    "max_waiting_calculations": (Busy, "heavy calculations waiting; try again shortly"),
    "max_pending_bytes": (Busy, "bytes on their way to or from all clients; try again shortly"),
}


class Limits(BaseModel):
    """How much one request may ask for."""

    model_config = ConfigDict(frozen=True)

    max_body_bytes: int = Field(64 * MIB, gt=0)
    max_upload_bytes: int = Field(2 * GIB, gt=0)
    max_dataset_bytes: int = Field(8 * GIB, gt=0)
    max_numbers: int = Field(2**24, gt=0)
    max_steps: int = Field(1_000_000, gt=0)
    max_layers: int = Field(10_000, gt=0)
    max_nesting: int = Field(32, gt=0)
    max_calculation_seconds: float = Field(30, gt=0)
    max_calculation_bytes: int = Field(2 * GIB, gt=0)
    max_file_seconds: float = Field(3600, gt=0)
    max_file_memory_bytes: int = Field(16 * GIB, gt=0)
    max_queued_jobs: int = Field(1_000, gt=0)
    max_waiting_calculations: int = Field(64, ge=0)
    max_pending_bytes: int = Field(4 * GIB, gt=0)
    max_stall_seconds: float = Field(60, gt=0)

    def check(self, limit: Countable, amount: int, pointer: str = "") -> None:
        """Refuse an amount that is past its limit."""
        if amount > getattr(self, limit):
            error, what = _REFUSALS[limit]
            raise error(f"this makes {amount:,} {what}. {self.describe(limit)}", pointer)

    def expect_long_work(self) -> None:
        """Say that what follows isn't bounded by its count of numbers, and so needs a deadline."""

    def describe(self, limit: str) -> str:
        """Name a limit's value and its setting.

        >>> Limits().describe("max_steps")
        'The limit is 1,000,000 (MODELMATH_MAX_STEPS)'
        """
        return f"The limit is {getattr(self, limit):,.15g} (MODELMATH_{limit.upper()})"
