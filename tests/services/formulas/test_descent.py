import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import optim

from schemas.errors import InvalidInput
from schemas.objectives import ObjectiveSpec
from schemas.optimizers import OptimizerSpec
from schemas.specs import types_of
from tests.helpers import assert_close, calculate, randn, seeds, specs, warning_codes, without_type

MATRIX = [[2.0, 1.0], [-0.5, 3.0]]

OBJECTIVES = {
    "quadratic": ({"matrix": MATRIX}, lambda p: p @ torch.tensor(MATRIX, dtype=p.dtype) @ p / 2),
    "rosenbrock": ({}, lambda p: (1 - p[0]) ** 2 + 100 * (p[1] - p[0] ** 2) ** 2),
    "beale": ({}, lambda p: sum((c - p[0] + p[0] * p[1] ** k) ** 2 for k, c in enumerate([1.5, 2.25, 2.625], 1))),
    "himmelblau": ({}, lambda p: (p[0] ** 2 + p[1] - 11) ** 2 + (p[0] + p[1] ** 2 - 7) ** 2),
    "rastrigin": ({}, lambda p: 20 + (p**2 - 10 * torch.cos(2 * math.pi * p)).sum()),
    "ackley": (
        {},
        lambda p: -20 * (-0.2 * (p**2).mean().sqrt()).exp() - torch.cos(2 * math.pi * p).mean().exp() + 20 + math.e,
    ),
    "expression": (
        {"formula": "-x0^2/4 + max(y, 0.1)**1.5 * sin(pi*x) + log(e + abs(x*x1))"},
        lambda p: (
            -(p[0] ** 2) / 4 + p[1].clamp(min=0.1) ** 1.5 * (math.pi * p[0]).sin() + (math.e + p.prod().abs()).log()
        ),
    ),
    "saddle": ({}, lambda p: p[0] ** 2 - p[1] ** 2),
}


class Momentum(optim.Optimizer):
    def __init__(self, parameters, lr=0.001, beta=0.9):
        super().__init__(parameters, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self):
        group = self.param_groups[0]
        (w,), beta = group["params"], group["beta"]
        self.state[w]["velocity"] = s = beta * self.state[w].get("velocity", 0) + (1 - beta) * w.grad
        w -= group["lr"] * s


class Lion(optim.Optimizer):
    def __init__(self, parameters, lr=1e-4, betas=(0.9, 0.99), weight_decay=0):
        super().__init__(parameters, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self):
        group = self.param_groups[0]
        (w,), (blend, keep) = group["params"], group["betas"]
        m = self.state[w].get("exp_avg", 0)
        w -= group["lr"] * (torch.sign(blend * m + (1 - blend) * w.grad) + group["weight_decay"] * w)
        self.state[w]["exp_avg"] = keep * m + (1 - keep) * w.grad


flags, decays, small = st.booleans(), st.floats(0.1, 0.99), st.floats(1e-4, 0.1)
common = {"weight_decay": small, "maximize": flags}
adam = {"betas": st.lists(decays, min_size=2, max_size=2), "eps": small, **common}

OPTIMIZERS = {
    "sgd": ({"momentum": decays, "dampening": small, **common}, optim.SGD),
    "momentum": ({"beta": decays}, Momentum),
    "adagrad": ({"lr_decay": small, "initial_accumulator_value": small, "eps": small, **common}, optim.Adagrad),
    "rmsprop": ({"alpha": decays, "eps": small, "momentum": decays, "centered": flags, **common}, optim.RMSprop),
    "adam": ({"amsgrad": flags, "decoupled_weight_decay": flags, **adam}, optim.Adam),
    "adamw": ({"amsgrad": flags, **adam}, optim.AdamW),
    "adamax": (adam, optim.Adamax),
    "nadam": ({"momentum_decay": small, "decoupled_weight_decay": flags, **adam}, optim.NAdam),
    "radam": ({"decoupled_weight_decay": flags, **adam}, optim.RAdam),
    "adadelta": ({"rho": decays, "eps": small, **common}, optim.Adadelta),
    "rprop": ({"etas": st.just([0.3, 1.5]), "step_sizes": st.just([1e-3, 0.02]), "maximize": flags}, optim.Rprop),
    "lion": ({"betas": adam["betas"], "weight_decay": small}, Lion),
}


def descend(spec, objective, start, steps, max_norm=math.inf, gamma=1.0):
    """What autograd and torch.optim give: each position, and the state after each update."""
    point = start.clone().requires_grad_()
    optimizer = OPTIMIZERS[spec["type"]][1]([point], **without_type(spec))
    trajectory, states = [start], []
    for _ in range(steps):
        optimizer.zero_grad()
        objective(point).backward()
        torch.nn.utils.clip_grad_norm_(point, max_norm)
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= gamma
        trajectory.append(point.detach().clone())
        states.append({k: v.clone() for k, v in optimizer.state[point].items() if torch.is_tensor(v) and k != "step"})
    return torch.stack(trajectory), states


@pytest.mark.parametrize("objective", types_of(ObjectiveSpec))
@pytest.mark.parametrize("name", types_of(OptimizerSpec))
@settings(max_examples=settings().max_examples // 8)
@given(data=st.data(), seed=seeds)
def test_every_optimizer_on_every_objective_matches_torch(name, objective, data, seed):
    spec = data.draw(specs(name, lr=st.floats(1e-4, 0.01), **OPTIMIZERS[name][0]))
    (parameters, function), start = OBJECTIVES[objective], randn(2, seed=seed)
    schedule = {"type": "exponential", "gamma": 0.9}

    body = {"start": start, "steps": 8, "clip_grad_norm": 5, "schedule": schedule, "include_state": True}
    (run,) = calculate("optimizers/simulate", optimizers=[spec], objective={"type": objective, **parameters}, **body)[
        "runs"
    ]

    trajectory, states = descend(spec, function, start, 8, max_norm=5, gamma=0.9)
    assert_close(run["trajectory"], trajectory, rtol=1e-7)
    assert_close(run["loss"], torch.stack([function(point) for point in trajectory]), rtol=1e-7)
    assert run["state"].keys() - {"effective_lr"} == states[0].keys()
    for buffer in states[0]:
        assert_close(run["state"][buffer], torch.stack([state[buffer] for state in states]), rtol=1e-7)


def test_nesterov_matches_torch():
    spec, start = {"type": "sgd", "lr": 0.05, "momentum": 0.9, "nesterov": True}, randn(2, seed=0)

    (run,) = calculate("optimizers/simulate", optimizers=[spec], objective="saddle", start=start, steps=9)["runs"]

    assert_close(run["trajectory"], descend(spec, OBJECTIVES["saddle"][1], start, 9)[0])


@pytest.mark.parametrize(
    "spec",
    [
        {"type": "adagrad", "lr_decay": 0.1},
        {"type": "rmsprop", "centered": True},
        {"type": "adam", "betas": [0, 0.9], "amsgrad": True},
        {"type": "adamax", "betas": [0, 0.9]},
        {"type": "radam", "betas": [0, 0.999]},
        {"type": "adadelta"},
    ],
)
def test_effective_lr_is_the_step_per_unit_of_gradient(spec):
    gradients = randn(9, 3, seed=2)

    reply = calculate(
        "optimizers/simulate", optimizers=[spec], start=[0, 0, 0], gradients=gradients, include_state=True
    )

    (run,) = reply["runs"]
    assert "loss" not in run
    assert_close(
        run["state"]["effective_lr"], -torch.tensor(run["trajectory"], dtype=torch.float64).diff(dim=0) / gradients
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_sgd_moves_in_every_dtype(dtype):
    body = {"optimizers": [{"type": "sgd", "lr": 0.5}], "objective": "quadratic", "start": [1], "steps": 2}

    assert calculate("optimizers/simulate", dtype=dtype, **body)["runs"][0]["trajectory"] == [[1], [0.5], [0.25]]


@pytest.mark.parametrize("clipping", [{}, {"clip_grad_norm": 100}])
def test_a_diverging_start_harms_no_other(clipping):
    body = {"optimizers": ["sgd"], "objective": "rosenbrock", "steps": 20, **clipping}

    together = calculate("optimizers/simulate", start=[[0.5, 0.5], [1e200, 0]], **body)
    alone = calculate("optimizers/simulate", start=[0.5, 0.5], **body)

    (run,) = together["runs"]
    assert (run["diverged_at"], warning_codes(together)) == ([None, 0], ["diverged"])
    assert [row[0] for row in run["trajectory"]] == alone["runs"][0]["trajectory"]


def test_every_thins_all_series_and_keeps_the_last_row():
    body = {"optimizers": ["adam"], "objective": "beale", "start": [1, 1], "steps": 7, "schedule": "cosine"}
    body |= {"average": "ema", "include_state": True}

    whole, thinned = calculate("optimizers/simulate", **body), calculate("optimizers/simulate", every=3, **body)

    assert thinned["step"] == [0, 3, 6, 7]
    (full,), (run,) = whole["runs"], thinned["runs"]
    for series in ("trajectory", "loss", "average"):
        assert run[series] == [full[series][i] for i in (0, 3, 6, 7)]
    assert run["lr"] == [full["lr"][i] for i in (2, 5, 6)]
    assert run["state"]["exp_avg"] == [full["state"]["exp_avg"][i] for i in (2, 5, 6)]
    assert_close(full["average"], calculate("averages/simulate", average="ema", input=full["trajectory"])["output"])


def test_a_run_taken_in_stretches_is_the_same_run(monkeypatch):
    body = {"optimizers": [{"type": "sgd", "lr": 0.01}], "objective": "rosenbrock", "steps": 30, "every": 4}
    body |= {"start": [[0.5, 0.5], [3, 0]], "average": {"type": "ema", "decay": 0.8}}
    (whole,) = calculate("optimizers/simulate", **body)["runs"]

    monkeypatch.setattr("services.formulas.descent._VALUES_PER_STRETCH", 12)
    (pieced,) = calculate("optimizers/simulate", **body)["runs"]

    assert_close(pieced.pop("average"), whole.pop("average"))
    assert pieced == whole
    assert whole["diverged_at"][1] > 3


def test_plateau_follows_the_runs_own_loss():
    schedule, body = {"type": "plateau", "patience": 0, "factor": 0.5}, {"steps": 12, "steps_per_epoch": 2}
    descent = {"optimizers": [{"type": "sgd", "lr": 5}], "objective": "quadratic", "start": [1]}

    (run,) = calculate("optimizers/simulate", schedule=schedule, **descent, **body)["runs"]

    assert (
        run["lr"] == calculate("schedules/simulate", schedule=schedule, lr=5, metrics=run["loss"][2::2], **body)["lr"]
    )
    assert run["lr"][-1] < 2


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("__import__('os')", "unknown function"),
        ("x.real", "plain arithmetic"),
        ("[x][0]", "plain arithmetic"),
        ("x if y else 1", "plain arithmetic"),
        ("'x'", "plain arithmetic"),
        ("2x", r"2\*x"),
        ("ln(x)", "Did you mean 'log'"),
        ("sin(x, y)", "takes 1 value"),
        ("z", "unknown name"),
        ("x2", "only 2"),
        ("-" * 1500 + "x", "nests|isn't a formula"),
        ("(" * 900 + "x" + ")" * 900, "isn't a formula"),
        ("x\0", "isn't a formula"),
    ],
    ids=lambda text: text[:12],
)
def test_a_formula_is_only_arithmetic(formula, words):
    objective = {"type": "expression", "formula": formula}

    with pytest.raises(InvalidInput, match=words) as refusal:
        calculate("optimizers/simulate", optimizers=["sgd"], objective=objective, start=[1, 1], steps=1)
    assert refusal.value.pointer == "/objective/formula"


@pytest.mark.parametrize(
    ("formula", "loss"), [("9^9^9^9", "Infinity"), ("1/0", "Infinity"), ("9" * 400, "Infinity"), ("0x10", 16)]
)
def test_a_formula_is_worked_out_in_floats(formula, loss):
    objective = {"type": "expression", "formula": formula}

    (run,) = calculate("optimizers/simulate", optimizers=["sgd"], objective=objective, start=[1], steps=1)["runs"]

    assert (run["loss"], run["trajectory"]) == ([loss, loss], [[1], [1]])


def test_noise_is_seeded_and_the_same_for_each_optimizer():
    body = {"optimizers": [{"type": "sgd", "lr": 1}] * 2, "start": [0], "gradients": [[0]] * 2000, "noise_std": 3}

    first, second = calculate("optimizers/simulate", **body)["runs"]

    assert first == second != calculate("optimizers/simulate", seed=1, **body)["runs"][0]
    assert torch.tensor(first["trajectory"]).diff(dim=0).std() == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("body", "pointer"),
    [
        ({"start": [1]}, "/objective"),
        ({"start": [1], "objective": "quadratic"}, "/steps"),
        ({"start": 1, "objective": "quadratic", "steps": 1}, "/start"),
        ({"start": [1, 2, 3], "objective": "beale", "steps": 1}, "/start"),
        ({"start": [1], "objective": {"type": "quadratic", "matrix": MATRIX}, "steps": 1}, "/objective/matrix"),
        ({"start": [1], "gradients": [[1, 2]]}, "/gradients"),
        ({"start": [[1], [2]], "objective": "quadratic", "steps": 500_001}, "/steps"),
    ],
)
def test_refusals_point_at_the_field(body, pointer):
    with pytest.raises(InvalidInput) as refusal:
        calculate("optimizers/simulate", optimizers=["sgd"], **body)
    assert refusal.value.pointer == pointer
