"""Application state with change signals. It depends on no widget."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import Any, Generic, TypeVar

from PySide6.QtCore import QObject, Signal

from app.outputs.osc import DEFAULT_PORT
from app.rendering.scene import StageLayout
from capture.sources.factory import is_path
from recognition.measurement.angles import ANGLE_NAMES
from recognition.preprocessing.settings import Preprocessing
from recognition.streaming.spotting import Spotting

ValueT = TypeVar("ValueT")

DEFAULT_MODEL = ""
"""The model name that selects the default shipped model."""
BUILT_IN_MODELS = {DEFAULT_MODEL: "Shipped model", "shipped-kinect": "Shipped, Kinect joints"}
"""Display title by model name. Any other model name is a file path."""
PREPROCESSING_MAXIMA = {"filter_width": 0.5, "key_threshold": 0.9}
"""Upper limit of each adjustable `Preprocessing` field, in the order of the stored overrides."""
MAX_RECENT_PATHS = 8
_PREPROCESSING_STEPS_PER_UNIT = 100


class Page(IntEnum):
    """The window's pages, in the order of their tabs."""

    LIVE = 0
    LIBRARY = 1
    TRAIN = 2
    INSPECT = 3

    @property
    def shows_source(self) -> bool:
        """Whether the page shows the source, so that the keys of `Scope.LIVE_PAGE` apply."""
        return self in (Page.LIVE, Page.INSPECT)


class Observable(QObject, Generic[ValueT]):
    """An immutable value that can be replaced, with a signal for each replacement.

    Attributes:
        key: Key in the settings file, or None if the value is not persisted.
    """

    changed = Signal()

    def __init__(
        self,
        default: ValueT,
        key: str | None = None,
        validator: Callable[[Any], bool] | None = None,
    ) -> None:
        """Create the value.

        Args:
            default: Initial value. A restored value must have the same type.
            key: Key in the settings file, or None if the value is not persisted.
            validator: Accepts or rejects a restored value, or each item of a restored tuple.
        """
        super().__init__()
        self.key = key
        self._value = default
        self._type = type(default)
        self._validator = validator or (lambda _: True)

    @property
    def value(self) -> ValueT:
        """The current value."""
        return self._value

    def set_value(self, value: ValueT) -> None:
        """Replace the value, and emit `changed` if the new one differs."""
        if value != self._value:
            self._value = value
            self.changed.emit()

    def bind(self, callback: Callable[[ValueT], object]) -> None:
        """Call `callback` with the value now and after every change."""
        self.changed.connect(lambda: callback(self._value))
        callback(self._value)

    def restore_value(self, stored: Any) -> None:
        """Adopt a value decoded from JSON. Invalid values and invalid list items are ignored."""
        if isinstance(self._value, tuple) and isinstance(stored, list | tuple):
            items: Any = tuple(filter(self._validator, stored))
            self.set_value(items)
        elif type(stored) is self._type and self._validator(stored):
            self.set_value(stored)


def _is_string(value: object) -> bool:
    return isinstance(value, str)


def _is_source_page(index: object) -> bool:
    return index in [page for page in Page if page.shows_source]


def _is_stage_layout(name: object) -> bool:
    return name in list(StageLayout)


def _is_fraction(value: object) -> bool:
    return isinstance(value, float) and 0 <= value <= 1


class AppState(QObject):
    """All user choices. Widgets display and change them; they keep no copy.

    A field with a key is saved and restored by `app.gui.settings`.

    Attributes:
        last_model: The model to load at startup. `preprocessing_overrides` and `disabled_labels`
            belong to it.
        preprocessing_overrides: One value per key of `PREPROCESSING_MAXIMA`, or empty for the
            model's defaults.
        action_names: The actions to record, one per line.
        osc_address: The address that the OSC dialog suggests. It does not start any output.
        page_index: A `Page`. Only one that shows the source is restored.
        active_source: Name of the open source, or None.
        active_model: Name of the loaded model, or None.
        detected_labels: Labels detected since the gallery was last cleared.
        event_counts: The sum of all people's counters, by label. The gallery and OSC both use it.
    """

    changed = Signal()
    """Any field has changed."""
    model_changed = Signal()
    """A model was loaded, so `labels` and `layer_count` are new."""
    preprocessing_changed = Signal()
    detection_settings_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        # Qt's serialized geometry and splitter states, as base64.
        self.window_geometry = Observable("", "geometry")
        self.column_layout = Observable("", "columns")
        self.row_layout = Observable("", "rows")

        self.recent_sources = Observable[tuple[str, ...]]((), "sources", _is_string)
        self.recent_models = Observable[tuple[str, ...]]((), "models", _is_string)
        self.last_model = Observable(DEFAULT_MODEL, "model")
        self.preprocessing_overrides = Observable[tuple[float, ...]]((), "dials", _is_fraction)
        self.disabled_labels = Observable[tuple[str, ...]]((), "switched_off", _is_string)
        self.sensitivity = Observable(Spotting().sensitivity, "sensitivity", _is_fraction)
        self.show_panel = Observable(True, "panel")
        self.library_directory = Observable("", "library")
        self.action_names = Observable("", "actions")
        self.layer_index = Observable(0, "layer", lambda index: index >= 0)
        self.show_raw = Observable(False, "raw")
        self.show_graph = Observable(True, "graph")
        self.loop = Observable(True, "loop")
        self.mirror = Observable(False, "mirror")
        self.skeleton_only = Observable(False, "skeleton_only")
        self.show_counts = Observable(False, "counters")
        self.angle_names = Observable[tuple[str, ...]]((), "angles", ANGLE_NAMES.__contains__)
        self.osc_address = Observable(str(DEFAULT_PORT), "osc")
        self.stage_layout = Observable(str(StageLayout.STAGE), "layout", _is_stage_layout)
        self.page_index = Observable(int(Page.LIVE), "page", _is_source_page)

        self.active_source = Observable[str | None](None)
        self.active_model = Observable[str | None](None)
        self.detected_labels = Observable[frozenset[str]](frozenset())
        self.event_counts = Observable[Mapping[str, int]]({})
        self.show_settings = Observable(False)
        self.playback_speed = Observable(1.0)
        self.osc_skeletons = Observable(False)

        self.labels: tuple[str, ...] = ()
        self.layer_count = 0
        self.default_preprocessing = Preprocessing()
        self._pending_setup_settings: dict[str, Mapping[str, Any]] = {}  # By model name.

        for field in self._list_fields():
            field.setParent(self)
            field.changed.connect(self.changed)
        self.preprocessing_overrides.changed.connect(self.preprocessing_changed)
        self.sensitivity.changed.connect(self.detection_settings_changed)
        self.disabled_labels.changed.connect(self.detection_settings_changed)

    @property
    def persistent_fields(self) -> dict[str, Observable[Any]]:
        """The fields that are saved, by their key in the settings file."""
        return {field.key: field for field in self._list_fields() if field.key}

    @property
    def preprocessing(self) -> Preprocessing:
        """The model's default preprocessing with the user's overrides applied."""
        return self._apply_overrides(self.preprocessing_overrides.value)

    @property
    def enabled_labels(self) -> tuple[str, ...]:
        """The model's labels that are reported."""
        return tuple(label for label in self.labels if label not in self.disabled_labels.value)

    @property
    def detection_settings(self) -> Spotting:
        """The sensitivity and the enabled labels, as the recognizer takes them."""
        enabled_labels = self.enabled_labels
        actions = None if enabled_labels == self.labels else enabled_labels
        return Spotting(self.sensitivity.value, actions)

    def set_source(self, name: str) -> None:
        """Record that a source has opened. A path is added to `recent_sources`."""
        if is_path(name):
            name = _add_recent_path(self.recent_sources, name)
        self.active_source.set_value(name)
        self.clear_detected_labels()

    def set_model(
        self, name: str, labels: Sequence[str], preprocessing: Preprocessing, layer_count: int
    ) -> None:
        """Record that a model has loaded.

        The restored overrides and disabled labels are kept only if this is the first model since
        startup and is the one that they were saved for.

        Args:
            name: A key of `BUILT_IN_MODELS`, or a path, which is added to `recent_models`.
            labels: The model's labels.
            preprocessing: The settings that the model was trained with.
            layer_count: Number of layers that have a learned graph.
        """
        if name not in BUILT_IN_MODELS:
            name = _add_recent_path(self.recent_models, name)
        is_restored = self.active_model.value is None and name == self.last_model.value
        # Assigned before any signal below, so that no slot sees the previous model's labels.
        self.labels = tuple(labels)
        self.layer_count = layer_count
        self.default_preprocessing = preprocessing
        if not is_restored:
            self.reset_preprocessing()
            self.disabled_labels.set_value(())
        self._restore_setup_settings(self._pending_setup_settings.pop(name, {}))
        self.active_model.set_value(name)
        self.last_model.set_value(name)
        self.layer_index.set_value(max(0, min(self.layer_index.value, layer_count - 1)))
        self.clear_detected_labels()
        self.model_changed.emit()
        self.preprocessing_changed.emit()
        self.detection_settings_changed.emit()

    def export_setup_settings(self) -> dict[str, Any]:
        """Return the values that a set-up stores, by key."""
        return {key: field.value for key, field in self._get_setup_fields().items()}

    def apply_setup_settings(self, settings: Mapping[str, Any], model_name: str) -> None:
        """Adopt the result of `export_setup_settings`, now and once `model_name` has loaded.

        Loading a model resets some of the values, but `skeleton_only` must not wait for it.
        """
        self._restore_setup_settings(settings)
        is_loaded = model_name == self.active_model.value
        self._pending_setup_settings = {} if is_loaded else {model_name: settings}

    def select_next_layout(self) -> None:
        """Switch to the next `StageLayout`, or from the last one to the first."""
        names = [str(layout) for layout in StageLayout]
        self.stage_layout.set_value(names[(names.index(self.stage_layout.value) + 1) % len(names)])

    def toggle_inspector(self) -> None:
        """Switch between the Live and Inspect pages."""
        is_inspecting = self.page_index.value == Page.INSPECT
        self.page_index.set_value(Page.LIVE if is_inspecting else Page.INSPECT)

    def select_layer(self, index: int) -> None:
        """Select the layer whose graph is shown. An index that the model lacks is ignored."""
        if 0 <= index < self.layer_count:
            self.layer_index.set_value(index)

    def override_preprocessing(self, field_name: str, value: float) -> None:
        """Set one of the fields in `PREPROCESSING_MAXIMA`."""
        current = self.preprocessing
        overrides = tuple(
            min(value if name == field_name else float(getattr(current, name)), maximum)
            for name, maximum in PREPROCESSING_MAXIMA.items()
        )
        is_default = self._apply_overrides(overrides) == self.default_preprocessing
        self.preprocessing_overrides.set_value(() if is_default else overrides)

    def reset_preprocessing(self) -> None:
        """Return to the settings that the model was trained with."""
        self.preprocessing_overrides.set_value(())

    def set_label_enabled(self, label: str, enabled: bool) -> None:
        """Enable or disable the reporting of one label."""
        others = tuple(name for name in self.disabled_labels.value if name != label)
        self.disabled_labels.set_value(others if enabled else (*others, label))

    def toggle_all_labels(self) -> None:
        """Disable all labels if all are enabled; otherwise enable all."""
        self.disabled_labels.set_value(self.labels if self.enabled_labels == self.labels else ())

    def add_detected_labels(self, labels: Iterable[str]) -> None:
        """Add `labels` to `detected_labels`."""
        self.detected_labels.set_value(self.detected_labels.value.union(labels))

    def clear_detected_labels(self) -> None:
        """Empty `detected_labels`."""
        self.detected_labels.set_value(frozenset())

    def _get_setup_fields(self) -> dict[str, Observable[Any]]:
        fields: tuple[Observable[Any], ...] = (
            self.stage_layout,
            self.disabled_labels,
            self.sensitivity,
            self.preprocessing_overrides,
            self.show_panel,
            self.show_raw,
            self.show_graph,
            self.show_counts,
            self.angle_names,
            self.mirror,
            self.skeleton_only,
            self.loop,
            self.osc_address,
        )
        return {"osc_skeletons": self.osc_skeletons} | {str(field.key): field for field in fields}

    def _restore_setup_settings(self, settings: Mapping[str, Any]) -> None:
        for key, field in self._get_setup_fields().items():
            field.restore_value(settings.get(key))

    def _list_fields(self) -> list[Observable[Any]]:
        return [member for member in vars(self).values() if isinstance(member, Observable)]

    def _apply_overrides(self, overrides: Sequence[float]) -> Preprocessing:
        """Replace the defaults, except where an override is at the default's slider step.

        The exception preserves a default that lies between two steps or above the maximum.
        """
        changes: dict[str, float] = {}
        for (name, maximum), override in zip(PREPROCESSING_MAXIMA.items(), overrides, strict=False):
            value = min(override, maximum)
            default = min(getattr(self.default_preprocessing, name), maximum)
            if _round_to_step(value) != _round_to_step(default):
                changes[name] = value
        return replace(self.default_preprocessing, **changes)


def _round_to_step(value: float) -> int:
    return round(value * _PREPROCESSING_STEPS_PER_UNIT)


def _add_recent_path(recent_paths: Observable[tuple[str, ...]], path: str) -> str:
    """Move `path` to the front of `recent_paths`, and return it as an absolute path."""
    absolute_path = str(Path(path).absolute())
    others = (other for other in recent_paths.value if other != absolute_path)
    recent_paths.set_value((absolute_path, *others)[:MAX_RECENT_PATHS])
    return absolute_path
