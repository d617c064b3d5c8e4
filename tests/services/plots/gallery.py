"""Ordinary and awkward requests for every picture. `python -m tests.services.plots.gallery FOLDER` draws them."""

import json
import math
import sys
from pathlib import Path

import numpy as np

from app.routes import calculate
from app.runtime import Context
from app.wire import respond
from schemas.jobs import JobMetrics
from schemas.limits import Limits
from schemas.predictions import EvaluateReply
from schemas.training import EpochMetrics
from tests.helpers import ENDPOINTS

HOSTILE = ["<img src=x onerror=alert(1)>", r"$\frac$", "=1+1", "山鸢尾", "_hidden & \x00\x1b"]
ODD = [math.nan, -math.inf, -1.7e308, 0, 1, 1.7e308, math.inf]

random = np.random.default_rng(0)


def spaced(start, stop, count):
    return {"start": start, "stop": stop, "count": count}


def linear(size):
    return {"type": "linear", "out_features": size}


def repeated(times, *layers):
    return {"type": "sequential", "layers": layers, "repeat": times}


def example(name):
    return json.loads((Path(__file__).parents[3] / f"docs/examples/{name}.json").read_text())


def rate(optimizer, lr):
    return {"type": optimizer, "lr": lr}


RACE = [rate("sgd", 0.001), rate("momentum", 0.002), rate("adam", 0.1), rate("sgd", 0.1)]
REQUESTS = {
    "activations/evaluate": {
        "gelu": {"activation": "gelu", "input": spaced(-5, 5, 201)},
        "few": {"activation": {"type": "leaky_relu", "negative_slope": 0.2}, "input": [2, -2, 0, 1]},
        "softmax": {"activation": "softmax", "input": random.normal(size=(40, 5))},
        "many": {"activation": "tanh", "input": spaced(-40, 40, 100_000), "dtype": "float16"},
        "empty": {"activation": "relu", "input": []},
        "scalar": {"activation": "sigmoid", "input": 3},
        "odd": {"activation": "identity", "input": ODD},
    },
    "losses/evaluate": {
        "huber": {"loss": "huber", "input": spaced(-3, 3, 121), "target": spaced(0, 0, 121)},
        "focal": {"loss": "focal", "input": [np.linspace(-5, 5, 99)] * 2, "target": [[0] * 99, [1] * 99]},
        "classes": {
            "loss": "cross_entropy",
            "input": random.normal(0, 2, (80, 4)),
            "target": random.integers(4, size=80),
        },
        "margin": {
            "loss": "multi_margin",
            "input": random.normal(size=(6000, 4)),
            "target": random.integers(4, size=6000),
        },
        "empty": {"loss": "mse", "input": [], "target": []},
        "odd": {"loss": "mse", "input": ODD, "target": ODD[::-1]},
    },
    "initializers/sample": {
        "normal": {"initializer": "kaiming_normal", "shape": [64, 32, 3, 3]},
        "uniform": {"initializer": "xavier_uniform", "shape": [30, 20]},
        "orthogonal": {"initializer": "orthogonal", "shape": [64, 64]},
        "tiny": {"initializer": {"type": "normal", "std": 1e-270}, "shape": [500]},
        "constant": {"initializer": "ones", "shape": [5]},
        "empty": {"initializer": "normal", "shape": [0, 3]},
        "odd": {"initializer": {"type": "normal", "std": 1e308}, "shape": [1000]},
    },
    "schedules/simulate": {
        "cosine": {"schedule": {"type": "cosine", "warmup": 1000}, "lr": 3e-4, "steps": 10_000},
        "step": {"schedule": {"type": "step", "step_size": 4, "gamma": 0.5}, "lr": 0.1, "steps": 16},
        "constant": {"schedule": "constant", "lr": 0, "steps": 1},
        "empty": {"schedule": "constant", "lr": 0.1, "steps": 0},
        "odd": {"schedule": {"type": "exponential", "gamma": 10}, "lr": 1, "steps": 400},
    },
    "averages/simulate": {
        "ema": {
            "average": {"type": "ema", "decay": 0.95},
            "input": np.sin(np.arange(300) / 40) + random.normal(0, 0.3, 300),
        },
        "several": {"average": "mean", "input": random.normal(size=(5000, 9)) + 3 * np.arange(9)},
        "empty": {"average": "mean", "input": []},
        "odd": {"average": "ema", "input": [1, 2, 3, math.inf, 5, math.nan]},
    },
    "optimizers/simulate": {
        "race": {"optimizers": RACE, "objective": "rosenbrock", "start": [-1.5, 2], "steps": 600},
        "starts": {
            "optimizers": [rate("sgd", 0.005), rate("adam", 0.2)],
            "objective": "himmelblau",
            "start": random.uniform(-5, 5, (9, 2)),
            "steps": 100,
            "schedule": "cosine",
        },
        "averaged": {
            "optimizers": [rate("sgd", 0.1)],
            "objective": {"type": "quadratic", "matrix": [[10, 0], [0, 1]]},
            "start": [2, 4],
            "steps": 80,
            "noise_std": 2,
            "average": {"type": "ema", "decay": 0.9},
        },
        "line": {
            "optimizers": [rate("sgd", 0.05), rate("adam", 0.5)],
            "objective": {"type": "expression", "formula": "x^2/4 + sin(3*x)"},
            "start": [4.2],
            "steps": 30,
        },
        "dimensions": {"optimizers": RACE[:3], "objective": "rosenbrock", "start": [-1, 1.5, 0, 0, 1], "steps": 300},
        "wide": {"optimizers": RACE[2:], "objective": "quadratic", "start": random.normal(size=500), "steps": 50},
        "replayed": {
            "optimizers": RACE[2:],
            "start": [0] * 4,
            "gradients": random.normal(size=(20, 4)),
            "schedule": "linear",
        },
        "saddle": {
            "optimizers": [rate("sgd", 0.2), rate("adam", 0.05)],
            "objective": "saddle",
            "start": [2, 0.01],
            "steps": 90,
        },
        "crowd": {
            "optimizers": [rate("adam", n / 50) for n in range(1, 16)],
            "objective": "beale",
            "start": [1, 1],
            "steps": 60,
        },
        "diverged": {"optimizers": RACE[3:], "objective": "rosenbrock", "start": [-1.5, 2], "steps": 20},
        "undefined": {
            "optimizers": [rate("sgd", 0.3)],
            "objective": {"type": "expression", "formula": "sqrt(x) + y^2"},
            "start": [1, 1],
            "steps": 20,
        },
        "still": {"optimizers": ["sgd"], "objective": "ackley", "start": [0, 0], "steps": 0, "schedule": "constant"},
        "odd": {
            "optimizers": ["sgd"],
            "objective": "quadratic",
            "start": [[math.nan, 1], [1.7e308, -1.7e308]],
            "steps": 3,
        },
    },
    "networks/analyze": {
        "small": {"network": [linear(128), "relu", linear(10)], "input_shape": [32, 784]},
        "lenet": {"network": {"type": "lenet5", "num_classes": 10}, "input_shape": [8, 1, 32, 32]},
        "resnet": {"network": "resnet50", "input_shape": [1, 3, 224, 224], "optimizer": "adam"},
        "unet": example("unet"),
        "gpt": example("small_gpt"),
        "strided": {
            "network": repeated(600, {"type": "max_pool1d", "kernel_size": 3, "stride": 60000, "padding": 1}),
            "input_shape": [1, 1, 9],
        },
        "deep": {"network": repeated(4999, linear(8192), "relu"), "input_shape": [2**31 - 1, 2**20, 8192]},
        "empty": {"network": "identity", "input_shape": [0]},
    },
    "networks/probe": {
        "healthy": {
            "network": repeated(4, linear(64), "relu"),
            "input_shape": [64, 64],
            "initializer": "kaiming_normal",
        },
        "vanishing": {"network": repeated(12, linear(32), "sigmoid"), "input_shape": [64, 32]},
        "exploding": {"network": repeated(80, linear(32), "relu"), "input_shape": [16, 32], "initializer": "normal"},
        "zeros": {"network": [linear(4), "relu", linear(4), "tanh"], "input_shape": [8, 4], "initializer": "zeros"},
    },
}


def metrics(train, validation=None, **scores):
    return JobMetrics(
        epochs=[
            EpochMetrics(
                epoch=i + 1,
                train_loss=loss,
                validation_loss=None if validation is None else validation[i],
                lr=0.01 * 0.9**i,
                seconds=0.5,
                **{name: values[i] for name, values in scores.items()},
            )
            for i, loss in enumerate(train)
        ]
    )


def confusion(classes, rows=2000):
    size = len(classes)
    actual = random.integers(size, size=rows)
    predicted = np.where(random.random(rows) < 0.8, actual, (actual + random.geometric(0.3, rows)) % size)
    matrix = np.bincount(actual * size + predicted, minlength=size**2).reshape(size, size)
    return EvaluateReply(
        rows=rows, loss=0.5, accuracy=matrix.trace() / rows, f1=0.8, classes=classes, confusion_matrix=matrix
    )


FALLING = 2 * 0.8 ** np.arange(30)
REPLIES = {
    "metrics-classes": metrics(
        FALLING, FALLING + np.arange(30) / 200, accuracy=0.97 - FALLING / 4, f1=0.95 - FALLING / 3
    ),
    "metrics-diverged": metrics(
        [1, 0.7, 0.6, 3, 1e30], [1, 0.8, 0.9, 1e9, math.nan], rmse=[5, 4, 4, 1e5, math.inf], mae=[4, 3, 3, 1e4, 1e9]
    ),
    "metrics-one": metrics([0.7]),
    "metrics-empty": metrics([]),
    "confusion-two": confusion([False, True], 3_000_000),
    "confusion-digits": confusion(list(range(10))),
    "confusion-hostile": confusion(HOSTILE),
    "confusion-forty": confusion([f"a class named {n}" for n in range(40)]),
    "confusion-most": confusion([f"n{n:05}" for n in range(4096)], 100_000),
}
NAMES = [*(f"{path}:{name}" for path, bodies in REQUESTS.items() for name in bodies), *REPLIES]


def ask(path, file_format, **body):
    content = json.dumps(body, default=lambda array: array.tolist()).encode()
    return calculate(ENDPOINTS[path], content, Context(None, Limits()), {}, file_format).content


def show(name, file_format):
    if name in REPLIES:
        return respond(None, REPLIES[name], file_format)
    path, case = name.split(":")
    return ask(path, file_format, **REQUESTS[path][case])


if __name__ == "__main__":
    for name in NAMES:
        Path(sys.argv[1], f"{name.replace('/', '-').replace(':', '-')}.png").write_bytes(show(name, "png"))
