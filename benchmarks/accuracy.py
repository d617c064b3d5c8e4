"""Train on public data with defaults and only the target named, beside scikit-learn's MLP.

Every fifth row is held out for the score. docs/benchmarks.md says where the files come from.
"""

import argparse
import csv
import io
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.live import running

TABLES = {  # the target, and the score to reach
    "adult-train.csv": ("column_15", 0.855),
    "california-housing.csv": ("median_house_value", 0.79),
    "titanic.csv": ("Survived", 0.79),
    "waimai_10k.csv": ("label", 0.88),
}
CORPUS, CORPUS_LOSS = "tiny-shakespeare.txt", 1.60


def split_file(path, has_header):
    """The file as two: without every fifth row, and those."""
    with path.open(newline="", encoding="utf-8") as file:
        rows = [row for row in csv.reader(file) if row]
    header, rows = rows[:has_header], rows[has_header:]
    for part in ([row for number, row in enumerate(rows, start=1) if number % 5], rows[4::5]):
        csv.writer(text := io.StringIO()).writerows(header + part)
        yield text.getvalue().encode()


def peer_score(train, test, job):
    """scikit-learn's MLP with its defaults, on the columns that the job took for numbers and categories."""
    uses, target = job["spec"]["columns"], job["spec"]["target"]
    numbers, categories = ([name for name in uses if uses[name] == use] for use in ("number", "category"))
    if not numbers + categories:
        return np.nan
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )
    is_regression = job["spec"]["task"] == "regression"
    model = MLPClassifier(random_state=0)
    if is_regression:
        model = TransformedTargetRegressor(MLPRegressor(random_state=0), transformer=StandardScaler())

    def table(content):
        cells = pl.read_csv(content, has_header="column_1" not in uses, infer_schema=False).select(
            pl.all().str.strip_chars()
        )
        cells.columns = list(uses)
        quantities = pl.col(numbers + [target] * is_regression).cast(pl.Float64, strict=False)
        cells = cells.with_columns(quantities, pl.col(categories).fill_null(""))
        cells = cells.filter(pl.col(target).is_not_null() & (pl.col(target).cast(pl.String) != ""))
        return cells.drop(target), cells[target].to_numpy()

    with warnings.catch_warnings(action="ignore"):  # it seldom converges within its 200 epochs
        return make_pipeline(prepare, model).fit(*table(train)).score(*table(test))


def score_table(service, path, target, seed):
    """Our score, the seconds from the upload to the model, and the peer's score."""
    train, test = split_file(path, has_header=not target.startswith("column_"))
    started = time.perf_counter()
    job = service.train(dataset=service.upload(file=(path.name, train))["id"], target=target, seed=seed)
    seconds = time.perf_counter() - started
    scores = service.ask(f"jobs/{job['id']}/evaluate", dataset=service.upload(file=(path.name, test))["id"])
    return scores.get("accuracy", scores.get("r2")), seconds, peer_score(train, test, job)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(TABLES)} and {CORPUS}")
    parser.add_argument("tables", nargs="*", metavar="FILE:TARGET", help="other tables to try in their place")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    others = {name: (target, None) for name, _, target in (table.rpartition(":") for table in options.tables)}

    missed = []
    print(f"{'':28} {'score':>7} {'seconds':>8} {'MLP':>7}")
    with tempfile.TemporaryDirectory() as data_dir, running(data_dir) as service:
        for name, (target, least) in (others or TABLES).items():
            ours, seconds, theirs = score_table(service, options.data / name, target, options.seed)
            print(f"{name:28} {ours:7.3f} {seconds:8.1f} {theirs:7.3f}", flush=True)
            missed += [name] * bool(least and ours < least)
        if not others:
            started = time.perf_counter()
            dataset = service.upload(file=(CORPUS, (options.data / CORPUS).read_bytes()))
            loss = service.train(dataset=dataset["id"], seed=options.seed)["metrics"]["validation_loss"]
            print(f"{CORPUS + ' (loss)':28} {loss:7.3f} {time.perf_counter() - started:8.1f}")
            missed += [CORPUS] * (loss > CORPUS_LOSS)
    if missed:
        raise SystemExit(f"short of the target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
