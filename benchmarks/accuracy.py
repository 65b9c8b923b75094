"""Held-out error on the five data sets of Wiedemann et al. (2023), beside that of the authors' code.

    ./run python benchmarks/accuracy.py FOLDER [--models ols ensemble] [--data meuse plants] [--seed 0]

FOLDER holds a CSV file for each set, with the columns x, y and fold; all but these and the target are covariates.
Exits with 1 if one of the seven is too far above the authors' error, or the ensemble misses its goal.
"""

from __future__ import annotations

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from spatialregression.core.cleaning import build_sample
from spatialregression.core.columns import Columns
from spatialregression.core.evaluation import cross_validate
from spatialregression.core.fitting import Recipe
from spatialregression.core.models.table import MODELS, SEVEN
from spatialregression.core.progress import running
from spatialregression.core.validation import Validation


class DataSet(NamedTuple):
    target: str
    authors: tuple[float | None, ...]  # their code's error on these folds, in the order of SEVEN; None: it failed
    goal: float  # for the ensemble
    authors_folds: int = 5  # how many of the folds their figures cover


DATA = {
    "meuse": DataSet("zinc", (52.42, 54.44, 51.14, 72.14, 75.03, 99.45, 69.83), 50.0),
    "plants": DataSet("richness_species_vascular", (2505, 2627, 2145, 2196, 2195, 2356, 2055), 1980),
    "atlantic": DataSet("Rate", (8.718, 8.760, 7.228, 7.670, 7.392, 8.460, 7.460), 7.10),
    "deforestation": DataSet("deforestation_quantile", (0.8649, 0.8593, 0.8177, 0.6623, 0.6640, 0.7049, 0.6566), 0.625),
    "california_housing": DataSet("median_house_value", (73233, 65469, None, 63270, 49532, 72857, 57035), 40500, 1),
}


class Run(NamedTuple):
    fold_errors: dict[str, list[float]]
    failed: dict[str, str]
    seconds: float
    gigabytes: float

    def error(self, model: str, folds: int | None = None) -> float:
        return float(np.mean(self.fold_errors.get(model, [np.nan])[:folds]))


def validate(path: Path, models: list[str], seed: int) -> Run:
    """Cross-validate as `compare` does, on one thread."""
    table, target = pd.read_csv(path, float_precision="round_trip"), DATA[path.stem].target
    covariates = [name for name in table if name not in (target, "x", "y", "fold")]
    columns = Columns({name: table[name].to_numpy() for name in table})
    sample = build_sample(columns, table[["x", "y"]].to_numpy(float), target, covariates, fold_field="fold")
    folds = Validation("field").split(sample.coords, sample.fold_ids)
    for model in models:
        import_module(f"spatialregression.core.models.{MODELS[model].estimator.split(':')[0]}")
    start = time.process_time()
    with running(threads=1):
        validated, failed = cross_validate([Recipe(model, seed=seed) for model in models], sample, folds)
    seconds = time.process_time() - start
    errors = {model: held.scores(sample.y)["fold_rmse"] for model, held in validated.items()}
    return Run(errors, failed, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)


def in_new_process(path: Path, models: list[str], seed: int) -> Run:
    """So that the peak memory is this run's alone."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(validate, path, models, seed).result()


def figure(value: float | None) -> str:
    if value is None or np.isnan(value):
        return "failed"
    return f"{value:.0f}" if value >= 1000 else f"{value:#.4g}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")


def seven_table(folder: Path, names: list[str], models: list[str], seed: int, misses: list[str]) -> dict[str, float]:
    """Returns each set's lowest error."""
    print_header("Data", *models, "CPU s", "Peak GB")
    lowest = {}
    for name in names:
        data, run = DATA[name], in_new_process(folder / f"{name}.csv", models, seed)
        authors = dict(zip(SEVEN, data.authors))
        cost = f"{run.seconds:.1f}", f"{run.gigabytes:.2f}"
        print_row(name, *(figure(run.error(model)) for model in models), *cost)
        if data.authors_folds == 1:
            print_row("↳ fold 1", *(figure(run.error(model, 1)) for model in models), "", "")
        label = "↳ authors, fold 1" if data.authors_folds == 1 else "↳ authors"
        print_row(label, *(figure(authors[model]) for model in models), "", "")
        misses += [f"{name}: {model} failed. {reason}" for model, reason in run.failed.items()]
        for model in models:
            excess = run.error(model, data.authors_folds) / (authors[model] or np.inf) - 1
            if excess > (0.08 if model == "spatialrf" else 0.05):
                misses.append(f"{name}: {model} is {excess:.1%} above the authors' error.")
        lowest[name] = min(map(run.error, run.fold_errors), default=np.nan)
    print()
    return lowest


def ensemble_table(folder: Path, names: list[str], lowest: dict[str, float], seed: int, misses: list[str]) -> None:
    print_header("Data", "ensemble", "Goal", *["Best of the seven", "Ratio"] * bool(lowest), "CPU s", "Peak GB")
    ratios = []
    for name in names:
        run = in_new_process(folder / f"{name}.csv", ["ensemble"], seed)
        error, goal, beside = run.error("ensemble"), DATA[name].goal, []
        if lowest:
            ratios.append(error / lowest[name])
            beside = [figure(lowest[name]), f"{ratios[-1]:.3f}"]
        print_row(name, figure(error), figure(goal), *beside, f"{run.seconds:.1f}", f"{run.gigabytes:.2f}")
        if not error <= goal:
            misses.append(f"{name}: the ensemble misses its goal. {run.failed.get('ensemble', '')}")
    if ratios:
        print(f"\nGeometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.3f}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", choices=[*SEVEN, "ensemble"], default=[*SEVEN, "ensemble"])
    parser.add_argument("--data", nargs="+", choices=list(DATA), default=list(DATA))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for name in arguments.data:
        if not (arguments.folder / f"{name}.csv").is_file():
            parser.error(f"{arguments.folder} holds no {name}.csv")

    misses: list[str] = []
    seven = [model for model in SEVEN if model in arguments.models]
    lowest = seven_table(arguments.folder, arguments.data, seven, arguments.seed, misses) if seven else {}
    if "ensemble" in arguments.models:
        lowest = lowest if len(seven) == len(SEVEN) else {}
        ensemble_table(arguments.folder, arguments.data, lowest, arguments.seed, misses)
    for miss in misses:
        print(miss, file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
