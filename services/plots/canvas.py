"""A picture's frame and panels, in one style. The same drawing gives the same bytes."""

import io
import logging
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import MaxNLocator

from schemas.tensors import Array
from services.plots.scales import Scale, thin_cloud, thin_curve, thin_path
from services.plots.style import FAINT, INK, MUTED, RULE, fitted, number, width

_CJK_FONTS = (
    *("WenQuanYi Micro Hei", "Noto Sans CJK SC", "Noto Sans CJK JP", "Source Han Sans SC", "WenQuanYi Zen Hei"),
    *("PingFang SC", "Hiragino Sans GB", "Microsoft YaHei", "Arial Unicode MS"),
)
_STYLE = {
    "font.family": ["sans-serif", *filter(set(get_font_names()).__contains__, _CJK_FONTS)],
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "text.parse_math": False,  # a user's $ is a dollar sign
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.labelpad": 6,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.5,
    "lines.solid_capstyle": "round",
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, which a reader can select and search
    "svg.hashsalt": "modelmath",
}
# With the metadata to leave out, since a date would change the bytes.
_WRITERS = {"svg": (FigureCanvasSVG, ["Creator", "Date", "Format", "Type"]), "png": (FigureCanvasAgg, ["Software"])}
_DPI = 150
_EDGE, _HEADER, _LINE, _LETTER = 0.2, 0.8, 0.21, 0.074  # in inches
_MOST_MARKERS = 40

logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)  # it reports each font that has no bold


def _power_of_ten(exponent: float) -> str:
    return number(10.0**exponent) if abs(exponent) < 4 else f"1e{number(exponent)}"


def _tick(axis: Axis, place: float, unit: float) -> str:
    """If one of an axis's ticks needs an exponent, all get one."""
    is_mixed = any("e" in number(float(other) * unit, 8) for other in axis.get_majorticklocs())
    return number(float(place) * unit, 8, exponent=is_mixed)


def _graduate(axis: Axis, scale: Scale, ticks: float) -> None:
    axis.set_label_text(f"{scale.label} (log scale)" if scale.log else scale.label)
    whole = scale.log or scale.whole
    axis.set_major_locator(
        MaxNLocator(min(max(round(ticks), 3), 9), steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2)
    )
    axis.set_major_formatter(lambda place, _: _power_of_ten(place) if scale.log else _tick(axis, place, scale.unit))


class Panel:
    """A pair of axes. It takes values of any size and number, finite or not."""

    def __init__(self, axes: Axes, x: Scale, y: Scale) -> None:
        self.axes, self.x, self.y = axes, x, y
        self._given: list[Array] = []
        axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high))
        _graduate(axes.xaxis, x, axes.bbox.width / _DPI / 0.45)
        _graduate(axes.yaxis, y, axes.bbox.height / _DPI / 0.3)
        axes.grid(True)

    def _plot(self, x: Array, y: Array, color: str, look: dict[str, Any]) -> None:
        self._given.append(x + y)
        self.axes.plot(x, y, color=color, **look)

    def curve(self, x: Array, y: Array, color: str, **look: Any) -> None:
        """A line through values whose `x` is finite and rises. A few values, or a lone one, get dots."""
        x, y = thin_curve(self.x.place(x), self.y.place(y))
        gaps = np.pad(np.isnan(y), 1, constant_values=True)
        dotted = ~np.isnan(y) & ((gaps[:-2] & gaps[2:]) | (len(y) <= _MOST_MARKERS))
        self._plot(x, y, color, {"marker": "o" if dotted.any() else "", "markevery": dotted} | look)

    def path(self, x: Array, y: Array, color: str, **look: Any) -> None:
        """A line that may turn back."""
        kept = thin_path(self.x.shares(x), self.y.shares(y))
        marker = "o" if len(x) <= _MOST_MARKERS else ""
        self._plot(self.x.place(x[kept]), self.y.place(y[kept]), color, {"marker": marker} | look)

    def dots(self, x: Array, y: Array, color: str, **look: Any) -> None:
        kept = thin_cloud(self.x.shares(x), self.y.shares(y))
        look = {"marker": "o", "linestyle": "", "markersize": 5 if len(kept) < 200 else 2.5} | look
        self._plot(self.x.place(x[kept]), self.y.place(y[kept]), color, look)

    def mark_zero(self) -> None:
        """Draw the lines through the origin, where they are in view."""
        for draw in (self.axes.axhline, self.axes.axvline):
            draw(0, color=FAINT, linewidth=0.8, zorder=1)

    def mark_shares(self) -> None:
        self.axes.yaxis.set_major_formatter(lambda share, _: f"{number(100 * share, 4)}%")

    def say(self, text: str) -> None:
        """Explain an empty panel."""
        self.axes.text(0.5, 0.5, text, transform=self.axes.transAxes, ha="center", va="center", color=MUTED)
        self.axes.set(xticks=[], yticks=[])
        for line in self.axes.get_lines():
            line.remove()

    def finish(self) -> None:
        if self._given and np.isnan(places := np.concatenate(self._given)).all():
            self.say("no finite values" if places.size else "no values")


class Canvas:
    """A title over a grid of panels, with the legend and any notes below, where they cover nothing."""

    def __init__(self) -> None:
        self.figure = Figure(dpi=_DPI)
        self._panels: list[Panel] = []
        self._notes: list[str] = []

    def lay_out(
        self,
        title: str,
        subtitle: str = "",
        *,
        size: tuple[float, float] = (9, 3.6),
        rows: Sequence[float] = (1,),
        columns: Sequence[float] = (1,),
    ) -> None:
        """Start the picture. `size` is the grid's, in inches; `rows` and `columns` are relative sizes."""
        self._title, self._subtitle, self._size = title, subtitle, size
        self.figure.set_size_inches(size)
        self._grid = self.figure.add_gridspec(len(rows), len(columns), height_ratios=rows, width_ratios=columns)

    def panel(self, place: int | tuple[int | slice, int | slice], x: Scale, y: Scale) -> Panel:
        self._panels.append(Panel(self.figure.add_subplot(self._grid[place]), x, y))
        return self._panels[-1]

    def key(self, shades: ScalarMappable, panel: Panel, label: str, ticks: dict[float, str]) -> None:
        """Say beside a panel what its shades stand for."""
        bar = self.figure.colorbar(shades, cax=panel.axes.inset_axes((1.025, 0, 0.03, 1)))
        bar.ax.set_title(label, loc="left", size=9, pad=10)
        bar.set_ticks(list(ticks), labels=list(ticks.values()))
        bar.ax.spines["outline"].set_visible(False)

    def note(self, text: str) -> None:
        self._notes.append(text)

    def finish(self) -> None:
        """Make room around the grid, and write the text there."""
        for panel in self._panels:
            panel.finish()
        across, letters = self._size[0], int((self._size[0] - 2 * _EDGE) / _LETTER)
        notes = [line for note in self._notes for line in textwrap.wrap(fitted(note, 1000), int(letters * 1.2))]
        entries = {
            label: handle
            for axes in self.figure.axes
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        fit_in_a_row = sum(width(label) + 7 for label in entries) <= letters
        columns = len(entries) if fit_in_a_row else max(letters // (max(map(width, entries)) + 7), 1)
        below_legend = _EDGE / 2 + _LINE * len(notes)
        footer = below_legend + (_LINE * math.ceil(len(entries) / columns) + 0.1 if entries else 0)
        height = _HEADER + self._size[1] + footer

        def write(text: str, up: float, **look: Any) -> None:
            self.figure.text(_EDGE / across, up / height, text, **look)

        self.figure.set_size_inches(across, height)
        write(fitted(self._title, int(letters * 0.62)), height - 0.38, size=13, weight="bold")
        write(fitted(self._subtitle, letters), height - 0.62, color=MUTED)
        for row, line in enumerate(reversed(notes)):
            write(line, _EDGE + _LINE * row, size=8, color=MUTED)
        if entries:
            corner = (_EDGE / across, (below_legend + 0.08) / height)
            self.figure.legend(entries.values(), entries, loc=corner, ncols=columns, borderpad=0, handlelength=2.4)
        frame = (_EDGE / 2 / across, footer / height, 1 - _EDGE / across, self._size[1] / height)
        self.figure.set_layout_engine("constrained", rect=frame, w_pad=_EDGE / 2, h_pad=0.06, wspace=0.03)
        self.figure.align_ylabels()


def render(draw: Callable[[Canvas], None], file_format: str) -> bytes:
    """Draw a picture, as `svg` or `png`."""
    file = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # it is drawn as a box, or by the browser
        canvas = Canvas()
        draw(canvas)
        canvas.finish()
        writer, metadata = _WRITERS[file_format]
        writer(canvas.figure).print_figure(file, format=file_format, metadata=dict.fromkeys(metadata))
    return file.getvalue()
