"""Smoke tests of the benchmarks, at sizes too small to measure speed. No test compares times."""

import gc
import json
import threading
import weakref
from functools import partial

import pytest

from app.benchmarks.endurance import has_switched
from app.benchmarks.harness import KINEGRAPH_COMMAND, ProcessStats
from app.benchmarks.reading import parse_ntu_lines, write_ntu
from app.benchmarks.synthetic import SyntheticSource
from app.gui.state import Page
from kinegraph import convert, open_source
from tests import synthetic_person


def run_bench_command(run_cli, *arguments):
    """Run `kinegraph bench` and return its results by name."""
    status, stdout, stderr = run_cli("bench", *arguments, "--json")
    assert status == 0, stderr
    return {result["name"]: result for result in json.loads(stdout)}


def test_bench_ratio_uses_baseline_of_same_run(run_cli, model_file):
    results = run_bench_command(run_cli, "--model", model_file, "--size", 0.01)
    for baseline_name, name in (
        ("sgn, eager, one window", "live update, six people"),
        ("CSV, 20 s: plain parser", "CSV, 20 s: Kinegraph"),
    ):
        expected_ratio = results[baseline_name]["value"] / results[name]["value"]
        assert results[name]["ratio"] == pytest.approx(expected_ratio)


def test_parse_ntu_lines_matches_ntu_reader(tmp_path):
    source = SyntheticSource(2, 0.2)
    path = tmp_path / "a.skeleton"
    write_ntu(source, path)
    synthetic_person.assert_frames_equal(open_source(path), source)
    expected_joints = list(source)[-1].people[-1].joints
    assert parse_ntu_lines(path)[-1, :, :3] == pytest.approx(expected_joints, abs=1e-5)


def test_bench_training_reports_baseline_and_live_accuracy(run_cli, tmp_path):
    for seed in range(6):
        clip = synthetic_person.create_recording(synthetic_person.ACTIONS[seed % 2], seed=seed)
        convert(clip, tmp_path / f"{seed}.kgs")
    results = run_bench_command(run_cli, "training", "--data", tmp_path, "--size", 0.02)
    assert results["su, published recipe: best validation accuracy"]["value"] in (0, 100)
    assert "live, --epochs 2: validation accuracy" in results


def test_bench_fine_tuning_trains_on_sessions_and_scores_events(run_cli, tmp_path, monkeypatch):
    def train_one_step(*command):
        arguments = command[len(KINEGRAPH_COMMAND) :]
        session_counts.append(len(list(arguments[1].iterdir())))
        assert run_cli(*arguments, "--recipe", "default", "--epochs", 1, "--batch", 2)[0] == 0
        return ProcessStats(1.0, 0.0)

    session_counts = []
    monkeypatch.setattr("app.benchmarks.fine_tuning.measure_process", train_one_step)
    for seed, action in enumerate(["wave", "wave", "wave", "kick"]):
        convert(synthetic_person.create_recording(action, 1.0, seed=seed), tmp_path / f"{seed}.kgs")
    results = run_bench_command(run_cli, "fine-tuning", "--data", tmp_path, "--size", 0.007)
    assert session_counts == [2]
    assert list(results)[1:] == ["event recall, of 4 test actions", "false events per minute"]


def test_window_switch_releases_previous_source_and_model(
    window, wait_until, labeled_csv, model_file
):
    references = []
    for switch_index in range(4):
        previous = (window.pipeline.source_worker, window.loaded_model)
        window.open_source(str(labeled_csv))
        window.load_model(str(model_file))
        window.state.page_index.set_value(Page.INSPECT if switch_index % 2 == 0 else Page.LIVE)
        wait_until(partial(has_switched, window, *previous))
        references.append(weakref.ref(window.pipeline.source_worker))
        references.append(weakref.ref(window.loaded_model.model.network))
    del previous

    def are_previous_objects_collected():
        gc.collect()
        return not any(reference() for reference in references[:-2])

    wait_until(are_previous_objects_collected)
    assert [thread.name for thread in threading.enumerate()].count("source") == 1
