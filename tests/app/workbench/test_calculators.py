"""The four views that calculate."""

import json
import math
import re

import pytest
import torch
from playwright.sync_api import expect

from services.catalog import whole_catalog
from tests.app.workbench.pages import HOSTILE, as_number, button, download, field, figure, link, rows, settle
from tests.services.networks.examples import DOCUMENTED, PRESETS


def read_chart(page, *keys):
    page.locator("line-chart .area").first.focus()
    for key in keys:
        page.keyboard.press(key)
    return [as_number(text) for text in page.locator(".readout b").all_inner_texts()]


@pytest.mark.parametrize("kind", [kind for kind in whole_catalog() if kind != "layers"])
def test_every_type_is_typeset_and_drawn(service, visit, kind):
    page = visit(service)
    field(page, "Kind").select_option(kind)

    for entry in whole_catalog()[kind]:
        page.get_by_role("radio", name=entry.type, exact=True).check()
        settle(page)

        assert page.locator("h2.name").inner_text() == entry.type
        assert page.locator(".notice.error, .temml-error, merror").all_inner_texts() == [], entry.type
        assert page.locator("math").count() == sum(map(bool, (entry.formula, entry.derivative, entry.range)))
        expect(page.locator("canvas:visible")).to_have_count(1)


def test_a_parameter_moves_the_curve_by_keyboard_and_survives_a_reload(service, visit):
    page = visit(service, "#formulas")
    page.get_by_role("radio", name="elu", exact=True).check()
    field(page, "alpha slider").press("End")
    expect(page).to_have_url(re.compile("alpha%22:3"))
    page.reload()
    settle(page)

    expect(field(page, "alpha")).to_have_value("3")
    x, output, derivative = read_chart(page, *["ArrowLeft"] * 8)
    assert (x, output, derivative) == pytest.approx((-0.2, 3 * math.expm1(-0.2), 3 * math.exp(-0.2)), rel=1e-3)


def test_a_refused_parameter_is_explained_until_it_is_mended(service, visit):
    page = visit(service, link("formulas", kind="losses", spec={"type": "huber"}), refusals={422})

    field(page, "delta").fill("-1")
    expect(page.locator(".notice.error")).to_contain_text("/loss/delta")
    field(page, "delta").fill("2")
    expect(page.locator(".notice.error, .stale")).to_have_count(0)


@pytest.mark.parametrize(
    ("operation", "module", "extras"),
    [("conv", torch.nn.Conv2d, {}), ("conv_transpose", torch.nn.ConvTranspose2d, {"output_padding": 1})],
)
def test_the_grid_lights_the_inputs_that_torch_reads(service, visit, operation, module, extras):
    sizes = {"kernel_size": 3, "stride": 3, "dilation": 2, "padding": 2} | extras
    page = visit(service, link("convolution", operation=operation, input_size=8, **sizes))
    layer = module(1, 1, **sizes)
    torch.nn.init.ones_(layer.weight)
    reads = torch.autograd.functional.jacobian(lambda x: layer(x[None])[0], torch.zeros(8, 8))

    def lit(side):
        cells = page.locator(f"svg.{side} .lit:not(.padding)")
        return cells.evaluate_all("cells => cells.map(({dataset}) => [+dataset.row, +dataset.column])")

    expect(page.locator("svg.output rect:not(.padding)")).to_have_count(len(reads) ** 2)
    for row, column in [(0, 0), (1, 2), (len(reads) - 1, len(reads) - 1)]:
        page.locator(f"svg.output [data-row='{row}'][data-column='{column}']").hover()
        assert lit("input") == reads[row, column].nonzero().tolist()
    page.locator("svg.input [data-row='4'][data-column='3']").hover()
    page.get_by_label("The input grid").press("ArrowRight")
    assert lit("output") == reads[:, :, 4, 4].nonzero().tolist() != []


def test_a_solution_can_be_shown_in_the_grid(service, visit):
    page = visit(service, "#convolution")
    for name, value in {"kernel_size": "4", "padding": "1", "output_size": "5", "input_size": ""}.items():
        field(page, name).fill(value)
    settle(page)

    assert [row[0] for row in rows(page, "Solutions")] == ["10", "11"]
    button(page, "Show").last.click()
    expect(page.locator("figcaption")).to_have_text(["Input 11 × 11", "Kernel 4 × 4", "Output 5 × 5"])


def test_a_click_starts_a_race_that_torch_agrees_with(service, visit):
    runners = [{"optimizer": {"type": "sgd", "lr": 1}}, {"optimizer": {"type": "adam", "lr": 0.1}}]
    page = visit(service, link("optimizers", runners=runners, steps=20), reduced_motion="no-preference")
    field(page, "Schedule 2").select_option("cosine")
    settle(page)
    box = page.locator("objective-map").bounding_box()
    page.locator("objective-map").click(position={"x": box["width"] * 0.75, "y": box["height"] * 0.5})
    settle(page)
    expect(page.locator(".time")).to_have_text("step 20")

    start = [float(field(page, f"Start {axis}").input_value()) for axis in "xy"]
    point = torch.tensor(start, dtype=torch.float64, requires_grad=True)
    adam = torch.optim.Adam([point], lr=0.1)
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(adam, 20)
    for _ in range(20):
        adam.zero_grad()
        ((point[0] ** 2 + point[1] - 11) ** 2 + (point[0] + point[1] ** 2 - 7) ** 2).backward()
        adam.step()
        cosine.step()
    diverged, (name, _, *end) = rows(page, "Standings")
    assert start == pytest.approx([3, 0], abs=0.05)
    assert (diverged[:2], name) == (["sgd", "diverged"], "adam + cosine")
    assert list(map(as_number, end)) == pytest.approx(point.tolist(), rel=0.01)


def test_a_race_is_set_up_by_keyboard(service, visit):
    page = visit(service, link("optimizers", start=[1, 1]))
    settle(page)

    page.locator("objective-map").press("ArrowUp")
    button(page, "Add an optimizer").press("Enter")
    expect(field(page, "Optimizer 4")).to_be_focused()
    button(page, "Remove optimizer 1").press("Enter")
    settle(page)

    expect(field(page, "Start y")).to_have_value("1.2")
    assert [row[0] for row in rows(page, "Standings")] == ["momentum", "adam + cosine", "rmsprop"]


def test_every_example_and_preset_loads(service, visit):
    page = visit(service, "#network")
    settle(page)

    for name, body in (DOCUMENTED | PRESETS).items():
        with page.expect_response("**/analyze"):
            field(page, "Example").select_option(name)
        settle(page)
        loaded = json.loads(field(page, "Network as JSON").input_value())
        assert loaded["network"] == body["network"]
        assert figure(page, "Output").inner_text().startswith(f"{loaded['input_shape'][0]} × ")


def test_a_network_is_analyzed_probed_and_exported_as_it_is_typed(service, visit):
    page = visit(service, "#network", refusals={422})
    editor = field(page, "Network as JSON")
    text = '{"network": [{"type": "linear", "out_features": 7}, %s], "input_shape": [64, 5]}'

    editor.fill(text % "")
    expect(page.locator(".notice.error")).to_contain_text("isn't JSON")
    editor.fill(text % json.dumps({"type": HOSTILE[0]}))
    expect(page.locator(".notice.error")).to_contain_text(HOSTILE[0])
    expect(page.locator(".editor .wrong")).to_have_text([json.dumps(HOSTILE[0])])
    editor.fill(text % '"relu"')
    expect(figure(page, "Parameters")).to_have_text("42")
    assert [row[1:4] for row in rows(page, "Layers")] == [["linear", "64 × 7", "42"], ["relu", "64 × 7", ""]]

    button(page, "Run the probe").click()
    expect(field(page, "Probe").locator("tbody tr")).to_have_count(2)
    assert "nn.Linear(5, 7" in download(page, "Download as PyTorch").read_text()
