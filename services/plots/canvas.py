"""Drawing with matplotlib."""

import io
from collections.abc import Callable

from matplotlib.figure import Figure


class Canvas:
    """One picture."""

    def __init__(self) -> None:
        self.figure = Figure(layout="constrained")


def render(draw: Callable[[Canvas], None], file_format: str) -> bytes:
    canvas, file = Canvas(), io.BytesIO()
    draw(canvas)
    canvas.figure.savefig(file, format=file_format)
    return file.getvalue()
