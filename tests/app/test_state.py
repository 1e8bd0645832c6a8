"""The application state and its settings file, without any widget."""

import json
import subprocess
import sys

import pytest

from app.gui.settings import load_state, save_state
from app.gui.state import DEFAULT_MODEL, MAX_RECENT_PATHS, AppState, Observable
from kinegraph import Preprocessing
from recognition.streaming.spotting import Spotting

LABELS = ("wave", "squat", "kick")
STORED_SETTINGS = {
    "geometry": "AAAA",
    "columns": "BBBB",
    "rows": "CCCC",
    "sources": ["a.csv"],
    "models": ["a.safetensors"],
    "model": "shipped-kinect",
    "dials": [0.3, 0.15],
    "switched_off": ["kick"],
    "sensitivity": 0.7,
    "panel": False,
    "library": "sessions",
    "actions": "bow\nsalute",
    "layer": 2,
    "raw": True,
    "graph": False,
    "loop": False,
    "mirror": True,
    "skeleton_only": True,
    "counters": True,
    "osc": "127.0.0.1:9001",
    "angles": ["trunk_inclination"],
    "page": 3,
    "layout": "challenge",
}


@pytest.fixture
def settings_path(tmp_path):
    path = tmp_path / "window.json"
    path.write_text(json.dumps(STORED_SETTINGS))
    return path


@pytest.fixture
def state():
    state = AppState()
    state.set_model(DEFAULT_MODEL, LABELS, Preprocessing(filter_width=0.123), layer_count=3)
    return state


def test_state_without_application_imports_no_widgets():
    script = (
        "import sys; from app.gui.settings import AppState;"
        "state = AppState(); state.mirror.set_value(True);"
        "assert not {'PySide6.QtWidgets', 'PySide6.QtGui', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_observable_bind_reports_initial_value_and_changes_only():
    field = Observable(1)
    values = []
    field.bind(values.append)
    for value in (1, 2, 2, 3):
        field.set_value(value)
    assert values == [1, 2, 3]


def test_settings_round_trip_keeps_every_key(settings_path):
    save_state(load_state(settings_path), settings_path)
    assert json.loads(settings_path.read_text()) == STORED_SETTINGS


def test_load_state_invalid_entries_use_defaults(settings_path):
    entries = {"layer": -1, "sensitivity": 7.0, "loop": "no", "sources": [1, "a"], "dials": ["x"]}
    settings_path.write_text(json.dumps({**entries, "mirror": True}))
    state = load_state(settings_path)
    assert (state.layer_index.value, state.sensitivity.value, state.loop.value) == (0, 0.5, True)
    assert state.recent_sources.value == ("a",)
    assert state.preprocessing == Preprocessing()
    assert state.mirror.value


def test_set_model_restored_model_keeps_overrides_once(settings_path):
    state = load_state(settings_path)
    state.set_model("shipped-kinect", LABELS, Preprocessing(), layer_count=3)
    assert state.preprocessing == Preprocessing(filter_width=0.3)
    assert state.detection_settings == Spotting(0.7, ("wave", "squat"))
    state.set_model("shipped-kinect", LABELS, Preprocessing(), layer_count=3)
    assert state.preprocessing == Preprocessing()
    assert state.detection_settings == Spotting(0.7)


def test_set_model_other_model_emits_only_its_own_labels(state):
    state.set_label_enabled("wave", False)
    emitted = []
    state.detection_settings_changed.connect(lambda: emitted.append(state.enabled_labels))
    state.set_model("shipped-kinect", ("bow",), Preprocessing(), layer_count=3)
    assert set(emitted) == {("bow",)}


def test_layer_index_stays_within_layer_count(state):
    state.select_layer(2)
    state.select_layer(3)
    assert state.layer_index.value == 2
    state.set_model(DEFAULT_MODEL, LABELS, Preprocessing(), layer_count=0)
    assert state.layer_index.value == 0


def test_override_preprocessing_keeps_default_between_slider_steps(state):
    state.override_preprocessing("key_threshold", 0.4)
    assert state.preprocessing == Preprocessing(filter_width=0.123, key_threshold=0.4)
    state.override_preprocessing("key_threshold", 0.15)
    assert state.preprocessing_overrides.value == ()


def test_toggle_all_labels_alternates_none_and_all(state):
    state.toggle_all_labels()
    assert state.detection_settings.actions == ()
    state.set_label_enabled("kick", True)
    assert state.detection_settings.actions == ("kick",)
    state.toggle_all_labels()
    assert state.detection_settings.actions is None


def test_set_source_keeps_unique_recent_paths_only(state, tmp_path):
    paths = [str(tmp_path / f"{index}.csv") for index in range(MAX_RECENT_PATHS + 2)]
    for name in (*paths, paths[-2], "demo"):
        state.set_source(name)
    assert state.active_source.value == "demo"
    assert state.recent_sources.value[:3] == (paths[-2], paths[-1], paths[-3])
    assert len(state.recent_sources.value) == MAX_RECENT_PATHS
