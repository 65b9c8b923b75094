"""The logic of benchmarks/speed.py. Nothing here depends on a measured time."""

import math
import time
from importlib import import_module
from pathlib import Path

import pytest

from support import ROOT


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


@pytest.mark.parametrize("module", ["ours", "interface", "commands", "files", "layers"])
def test_the_jobs_still_find_what_they_import(load, module):
    assert Path(load(f"timing.jobs.{module}").__file__).is_relative_to(ROOT)


def test_a_missed_target_is_shown_with_its_cause_and_a_met_one_without(load, monkeypatch, tmp_path):
    page, cases = load("timing.page"), load("timing.plan").CASES
    monkeypatch.setattr(page, "_CAUSES", tmp_path / "causes.toml")
    (tmp_path / "causes.toml").write_text('"plugin-*" = "Too many imports."')
    figures = {"wall": 0.2, "cpu": 0.2, "megabytes": 300, "stopped": False}
    path = tmp_path / "page.md"
    path.write_text(f"Before\n{page.START}\n{page.END}\nAfter\n")
    for met in (False, True):
        row = {"work": "Loading", "ours": figures, "target": "0.1 s", "met": met, "note": ""}
        saved = {"machine": "", "seed": 0, "cases": {"plugin-load": {"rows": [row]}}}
        page.write(path, page.tables(cases, saved, "default"))
        text = path.read_text()
        assert ["MISSED" in text, "`plugin-load`: Too many imports." in text] == [not met] * 2
        assert (text[:6], text[-6:]) == ("Before", "After\n")
        assert "The run ended before `layer`" in text


def test_a_case_that_overruns_ends_alone_but_the_deadline_ends_the_run(load, tmp_path):
    speed, bench, data = load("speed"), load("timing.bench"), load("timing.data").Data(100)
    case = bench.Case("slow", "peers", lambda own: [own.run("ours.knn", data)], minutes=0)
    assert "Not finished" in speed.measure(case, bench.Bench(tmp_path, "default", 0, math.inf))["failure"]
    with pytest.raises(bench.OutOfTime):
        speed.measure(case, bench.Bench(tmp_path, "default", 0, time.monotonic()))


def test_answers_that_differ_or_are_missing_do_not_agree(load):
    check = load("timing.checks").equal(1e-6)
    assert [check({"a": [1, value]}, {"a": [1, 2]})[0] for value in (2, 2.001, math.nan)] == [True, False, False]
