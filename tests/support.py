"""Reading the test data."""

import json
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).resolve().parents[1]
CASES = ROOT / "tests" / "data" / "cases"
REFERENCE = ROOT / "tests" / "data" / "reference"

# Target and covariates of each reference data set.
FORMULAS = {
    "columbus": ("CRIME", ["INC", "HOVAL"]),
    "georgia": ("PctBach", ["PctFB", "PctBlack", "PctRural"]),
    "baltimore": ("PRICE", ["NROOM", "NBATH", "AGE", "SQFT"]),
    "meuse": ("log_zinc", ["sqrt_dist"]),
}


def arrays(table, target, covariates):
    """X, y and coords, as the estimators take them."""
    return table[covariates].to_numpy(float), table[target].to_numpy(float), table[["x", "y"]].to_numpy(float)


def case(name):
    table = pd.read_csv(CASES / f"{name}.csv")
    return arrays(table, "target", [column for column in table if column not in ("x", "y", "target")])


def reference_table(name):
    return pd.read_csv(REFERENCE / f"{name}.csv", float_precision="round_trip")


def reference_data(name):
    return arrays(reference_table(name), *FORMULAS[name])


def reference_values(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())
