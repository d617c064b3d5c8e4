"""What the pictures show, read from their SVG text, their pixels and the figure itself."""

import io
import math
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.font_manager import get_font_names
from PIL import Image

from app.wire import respond
from schemas.errors import InvalidInput
from schemas.objectives import ObjectiveSpec
from schemas.predictions import EvaluateReply
from schemas.specs import types_of
from services.formulas.objectives import build_surface
from services.plots.canvas import Canvas
from services.plots.scales import thin_curve
from tests.services.plots import gallery
from tests.services.plots.gallery import HOSTILE, RACE, ask, confusion, show, spaced

SVG = "{http://www.w3.org/2000/svg}"


def texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]


@pytest.fixture
def figures(monkeypatch):
    """The figures that a test draws."""
    drawn, finish = [], Canvas.finish

    def keep(canvas):
        drawn.append(canvas.figure)
        finish(canvas)

    monkeypatch.setattr(Canvas, "finish", keep)
    return drawn


@pytest.mark.parametrize("name", gallery.NAMES)
def test_every_picture_is_small_and_keeps_its_text_inside(name, figures):
    svg = show(name, "svg")

    (figure,) = figures
    content = figure.get_tightbbox()
    assert (content.min >= 0).all()
    assert (content.max <= figure.get_size_inches()).all()
    assert len(svg) < 1_500_000
    assert texts(svg)


@pytest.mark.parametrize("name", ["optimizers/simulate:race", "confusion-digits"])
@pytest.mark.parametrize("file_format", ["svg", "png"])
def test_the_same_request_gives_the_same_bytes(name, file_format):
    assert show(name, file_format) == show(name, file_format)


def test_an_activation_is_drawn_beside_its_derivative(figures):
    ask("activations/evaluate", "png", activation="tanh", input=[1, -2, 0.5])

    x = np.array([-2, 0.5, 1])
    output, derivative = figures[0].axes
    np.testing.assert_allclose(output.lines[0].get_data(), [x, np.tanh(x)])
    np.testing.assert_allclose(derivative.lines[0].get_data(), [x, np.cosh(x) ** -2])
    assert (output.get_xlabel(), output.get_ylabel(), derivative.get_ylabel()) == ("input", "output", "derivative")


@pytest.mark.parametrize(
    ("body", "x", "loss", "gradient"),
    [
        ({"loss": "mse", "input": [5, 1], "target": [2, 2]}, [-1, 3], [1, 9], [-2, 6]),
        ({"loss": "bce", "input": [0.25], "target": [1]}, [0.25], [math.log(4)], [-4]),
        (
            {"loss": "multilabel_soft_margin", "input": [[0, 0]], "target": [[1, 1]]},
            [0, 0],
            [math.log(2)] * 2,
            [-0.5] * 2,
        ),
        ({"loss": "cross_entropy", "input": [[0] * 4] * 2, "target": [3, -100]}, [0.25], [math.log(4)], [-0.75]),
        ({"loss": "multi_margin", "input": [1, 3], "target": 0}, [-2], [1.5], [-0.5]),
    ],
)
def test_a_loss_is_drawn_value_by_value(figures, body, x, loss, gradient):
    ask("losses/evaluate", "png", **body)

    np.testing.assert_allclose([axes.lines[0].get_data() for axes in figures[0].axes], [[x, loss], [x, gradient]])


def test_a_million_points_keep_their_one_spike(figures):
    x, y = np.arange(1e6), np.zeros(10**6)
    y[[123_457, 700_001]] = 5, -3
    kept_x, kept_y = thin_curve(x, y)

    assert len(kept_x) <= 4000
    assert np.abs(kept_x[[kept_y.argmax(), kept_y.argmin()]] - [123_457, 700_001]).max() <= 1000
    assert (kept_y.max(), kept_y.min()) == (5, -3)
    assert len(ask("activations/evaluate", "svg", activation="gelu", input=spaced(-5, 5, 10**6))) < 100_000


@pytest.mark.parametrize("steps", [3, 200], ids=["on its way", "overflowed"])
def test_a_diverged_run_leaves_the_scale_to_the_others(figures, steps):
    for optimizers in (RACE[:3], RACE):
        ask("optimizers/simulate", "png", optimizers=optimizers, objective="rosenbrock", start=[-1.5, 2], steps=steps)

    (calm_map, calm_loss), (wild_map, wild_loss) = (figure.axes for figure in figures)
    assert wild_map.axis() == calm_map.axis()
    assert wild_loss.axis() == calm_loss.axis()


def test_a_diverged_run_and_job_are_named():
    assert "sgd (lr 0.1), diverged at step 5" in texts(show("optimizers/simulate:race", "svg"))
    assert "Some values are off the scale. The last training loss is 1e30." in texts(show("metrics-diverged", "svg"))


@pytest.mark.parametrize("kind", [kind for kind in types_of(ObjectiveSpec).values() if kind.minima])
def test_the_marked_minima_are_minima(kind):
    np.testing.assert_allclose(build_surface(kind(), 2).value(np.array(kind.minima, float).T), 0, atol=1e-9)


def test_a_diagram_shows_blocks_and_shortcuts():
    assert {"resnet50: 159 layers", "shortcut: conv2d, batch_norm", "1 × 2048 × 7 × 7", "residual: added"} <= set(
        texts(show("networks/analyze:resnet", "svg"))
    )


def test_labels_stay_text():
    svg = show("confusion-hostile", "svg")

    assert set(HOSTILE[:4]) <= set(texts(svg))
    assert not [
        element.tag for element in ElementTree.fromstring(svg).iter() if element.tag.endswith(("img", "script"))
    ]


@pytest.mark.skipif("WenQuanYi Micro Hei" not in get_font_names(), reason="needs Debian's fonts-wqy-microhei")
def test_chinese_labels_are_drawn_as_themselves():
    reply = confusion(["猫", "狗"])
    swapped = reply.model_copy(update={"classes": ["狗", "猫"]})

    # Without a font for them, the two would be the same box.
    first, second = (np.array(Image.open(io.BytesIO(respond(None, of, "png")))) for of in (reply, swapped))
    assert (first != second).any()


def test_a_regression_has_no_confusion_matrix():
    with pytest.raises(InvalidInput, match="Choose from json, csv"):
        respond(None, EvaluateReply(rows=3, loss=1, rmse=1, mae=1, r2=0), "svg")


def test_an_axis_keeps_to_one_notation():
    assert {"0", "5e−5", "1e−4", "2.5e−4", "10,000"} <= set(texts(show("schedules/simulate:cosine", "svg")))
