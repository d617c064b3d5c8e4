"""The tables, read back by the standard library and compared with the JSON of the same request."""

import codecs
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.wire import respond
from schemas.errors import InvalidInput
from schemas.predictions import EvaluateReply, PredictReply
from services.plots.spreadsheet import csv_parts
from tests.helpers import calculate, read_csv
from tests.services.plots import gallery
from tests.services.plots.gallery import ask, confusion, linear, show


def columns(content):
    header, *rows = read_csv(content)
    assert {len(row) for row in rows} <= {len(header)}
    return {name: [row[index] for row in rows] for index, name in enumerate(header)}


def numbers(cells):
    return [float(cell) if cell else None for cell in cells]


def write_csv(table):
    return b"".join(csv_parts(table))


def both(path, **body):
    return columns(ask(path, "csv", **body)), calculate(path, **body)


@pytest.mark.parametrize("name", [name for name in gallery.NAMES if not name.endswith(("most", "deep"))])
def test_every_table_is_rectangular_and_starts_with_its_key(name):
    assert next(iter(columns(show(name, "csv")))) in ("input", "low", "step", "layer", "epoch", "actual")


@given(st.lists(st.floats()), st.sampled_from([np.float64, np.float32, np.float16]))
def test_numbers_read_back_exactly(values, dtype):
    with np.errstate(over="ignore"):
        array = np.array(values, dtype)

    np.testing.assert_array_equal(numbers(columns(write_csv({"x": array}))["x"]), array.astype(float))


def test_what_a_float_cannot_hold():
    table = columns(write_csv({"count": [1, 10**40], "x": np.array([-math.inf, math.nan]), "none": [None, 0.5]}))

    assert table == {"count": ["1", str(10**40)], "x": ["-Infinity", "NaN"], "none": ["", "0.5"]}


def test_a_cell_that_a_spreadsheet_would_run_stays_text():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\r=1", '=HYPERLINK("x","y")']
    plain = ["-3", "+1e-5", "a=1", 'say "hi",\n=twice', "<img src=x onerror=alert(1)>", "007"]

    assert columns(write_csv({"label": formulas + plain}))["label"] == [f"'{cell}" for cell in formulas] + plain


def test_only_text_beyond_ascii_gets_the_mark_that_excel_needs():
    assert write_csv({"label": ["猫"]}) == codecs.BOM_UTF8 + "label\n猫\n".encode()
    assert write_csv({"label": ["cat"]}) == b"label\ncat\n"


def test_activation():
    table, reply = both(
        "activations/evaluate", activation="silu", input=[[3, -1]], grad_output=[[2, 2]], dtype="float32"
    )

    assert numbers(table.pop("input")) == [3, -1]
    assert {name: [numbers(cells)] for name, cells in table.items()} == {
        name: reply[name] for name in ("output", "derivative", "grad_input")
    }


def test_loss():
    assert ask("losses/evaluate", "csv", loss="mse", input=[5, 1], target=[2, 2]) == (
        b"input,target,error,loss,gradient\n5.0,2.0,3.0,9.0,3.0\n1.0,2.0,-1.0,1.0,-1.0\n"
    )


def test_a_loss_with_classes_has_a_row_for_each_score():
    table = columns(ask("losses/evaluate", "csv", loss="nll", input=[[[-1, -2], [-3, -4]]], target=[[1, 0]]))

    assert {name: numbers(cells) for name, cells in table.items()} == {
        "input": [-1, -3, -2, -4],
        "sample": [0, 0, 1, 1],
        "class": [0, 1, 0, 1],
        "target": [0, 1, 1, 0],
        "loss": [3, 3, 2, 2],
        "gradient": [0, -0.5, -0.5, 0],
    }


def test_histogram_schedule_and_average():
    table, reply = both("initializers/sample", initializer="normal", shape=[99], bins=4)
    assert numbers(table["low"] + table["high"][-1:]) == reply["histogram"]["edges"]
    assert numbers(table["count"]) == reply["histogram"]["counts"]

    schedule = {"type": "exponential", "gamma": 0.5}
    assert ask("schedules/simulate", "csv", schedule=schedule, lr=1, steps=2) == b"step,lr\n0,1.0\n1,0.5\n"

    assert ask("averages/simulate", "csv", average="mean", input=[[2, 0], [4, 8]]).decode().split() == [
        "step,series,input,output,weight,gradient_weight",
        *("0,0,2.0,2.0,0.5,0.5", "0,1,0.0,0.0,0.5,0.5", "1,0,4.0,3.0,0.5,", "1,1,8.0,4.0,0.5,"),
    ]


def test_optimizer_runs():
    body = {"optimizers": ["sgd", "nadam"], "objective": "beale", "start": [[1, 2], [0, 1]], "steps": 5, "every": 2}
    table, reply = both("optimizers/simulate", **body, average="mean", include_state=True)

    assert numbers(table["step"]) == [0, 2, 4, 5] * 4
    assert table["optimizer"] == ["sgd"] * 8 + ["nadam"] * 8
    assert table["start"] == [*"00001111"] * 2
    assert table["exp_avg_y"][:8] == [""] * 8
    adam, second_start = (
        reply["runs"][1],
        {name: numbers(cells[12:]) for name, cells in table.items() if name != "optimizer"},
    )
    assert second_start["loss"] == [row[1] for row in adam["loss"]]
    assert second_start["x"] == [row[1][0] for row in adam["trajectory"]]
    assert second_start["average_y"] == [row[1][1] for row in adam["average"]]
    assert second_start["exp_avg_y"] == [None, *(row[1][1] for row in adam["state"]["exp_avg"])]
    assert second_start["mu_product_x"] == [None, *adam["state"]["mu_product"]]
    assert second_start["lr"] == [None, *adam["lr"]]


def test_a_table_wider_than_a_spreadsheet_is_refused():
    with pytest.raises(InvalidInput, match="16,384; ask for json"):
        ask("optimizers/simulate", "csv", optimizers=["sgd"], objective="quadratic", start=[0] * 20_000, steps=1)


def test_network_probe_and_solver():
    network = [{"type": "conv2d", "out_channels": 4, "kernel_size": 3}, "relu", "flatten", linear(2)]
    lines = ask("networks/analyze", "csv", network=network, input_shape=[1, 3, 8, 8]).decode().split()
    assert lines[1] == "0,0,/network/0,conv2d,1x3x8x8,1x4x6x6,112,3888,3x3,1x1,0x0"
    assert lines[4] == "3,3,/network/3,linear,1x144,1x2,290,288,,,"

    table, reply = both("networks/probe", network=network, input_shape=[4, 3, 8, 8])
    for name in ("mean", "std", "dead", "saturated", "gradient_std"):
        assert numbers(table[name]) == [layer[name] for layer in reply["layers"]]

    table, reply = both(
        "conv/solve", operation="conv", solve_for=["input_size"], output_size=4, kernel_size=3, stride=2
    )
    assert table["input_size"] == ["9", "10"]
    assert list(table) == list(reply["solutions"][0])


def test_predictions():
    classes = PredictReply(predictions=["=1+1", "b"], classes=["=1+1", "b"], probabilities=np.eye(2))
    assert respond(None, classes, "csv") == (b"prediction,probability_=1+1,probability_b\n'=1+1,1.0,0.0\nb,0.0,1.0\n")
    for predictions, expected in [
        (np.array([-1.5, 2]), b"prediction\n-1.5\n2.0\n"),
        (np.array([[1.0, 2]]), b"prediction_0,prediction_1\n1.0,2.0\n"),
        ([True, False], b"prediction\ntrue\nfalse\n"),
        ([], b"prediction\n"),
    ]:
        assert respond(None, PredictReply(predictions=predictions), "csv") == expected


def test_evaluation():
    reply = confusion(["-a", "b"])
    table = columns(respond(None, reply, "csv"))
    assert table["actual"] == ["'-a", "b"]
    assert numbers(table["predicted_b"]) == reply.confusion_matrix[:, 1].tolist()

    regression = EvaluateReply(rows=3, loss=0.5, rmse=2, mae=1, r2=-0.25)
    assert respond(None, regression, "csv") == b"rows,loss,rmse,mae,r2\n3,0.5,2.0,1.0,-0.25\n"


def test_a_long_table_has_one_header_and_every_row():
    rows, reply = both("schedules/simulate", schedule="cosine", lr=0.1, steps=150_001)

    assert list(map(float, rows["lr"])) == reply["lr"]
