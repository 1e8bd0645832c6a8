"""The inspector page, which connects the toolbars, the controller and the views."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFileDialog, QStackedWidget, QWidget

from app.gui.inspector.ablation_panel import AblationPanel
from app.gui.inspector.color_bar import ColorBar
from app.gui.inspector.controller import MISSING_MODEL_HINT, InspectorController
from app.gui.inspector.deletion_view import DeletionView
from app.gui.inspector.export_dialog import ExportDialog
from app.gui.inspector.layers import GraphElement, LayersView
from app.gui.inspector.space_time import SpaceTimeView
from app.gui.inspector.toolbar import DataSelection, DataToolbar, InspectorMode, InspectorToolbar
from app.gui.widgets import create_label, create_row, create_stack
from app.outputs.graph_export import save_graphs
from app.rendering.graphs import ChartRenderer
from app.rendering.theme import em_to_pixels
from app.runtime.pipeline import Pipeline
from capture.errors import KinegraphError
from recognition.inspection.chart import Chart, create_chart, format_origin
from recognition.inspection.results import Comparison, Graphs, Result, View
from recognition.inspection.surgery import Edge, Surgery

if TYPE_CHECKING:
    from recognition.inspection.mean_graphs import ClipGraphs
    from recognition.model import Model

_LEGEND = "Arrows point from source to target. Matrix rows are targets, and columns are sources."
_SHARED_GRAPH_NOTE = "All layers use one graph; the part 'passed' shows what each sends along it."
_DELETION_NOTE = "The ranking can be trusted if its curve falls faster than the random one."
_MODEL_FILTER = "*.safetensors"
_MIN_VIEWPORT_WIDTH_EM = 17


class InspectorPage(QWidget):
    """Shows the network's graphs. Ablations affect only this page's prediction, not the events."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__()
        self.controller = InspectorController(self, pipeline)
        self.toolbar = InspectorToolbar()
        self.data_toolbar = DataToolbar()
        self.ablation_panel = AblationPanel()
        self.layers_view = LayersView()
        self.space_time_view = SpaceTimeView()
        self.deletion_view = DeletionView()
        self.export_dialog = ExportDialog(self)
        self.heading_label = create_label()
        self.status_label = create_label(muted=True)
        self.color_bar = ColorBar()
        self.viewport_container = create_stack(horizontal=True)
        """Holds the live viewport while the inspector is open."""
        self.selected_edge: Edge | None = None
        self.selected_joint: int | None = None
        self._hovered_element: GraphElement | None = None
        self._person_id: int | None = None
        self._plot_key: object = None  # What the weight plot belongs to.
        self._content: Result | None = None
        self._exported_content: Result | None = None
        self._view_stack = QStackedWidget()
        self._create_layout()
        self._connect_signals()
        self._refresh_views()

    @property
    def view(self) -> View:
        """The view that the toolbars select."""
        data_toolbar = self.data_toolbar
        hide_noise = data_toolbar.uses_means and data_toolbar.hide_noise_checkbox.isChecked()
        return replace(self.toolbar.view, hide_noise=hide_noise)

    def set_model(self, model: "Model") -> None:
        """Inspect `model` and clear the selection."""
        self.selected_edge = None
        self.selected_joint = None
        self._hovered_element = None
        self.toolbar.clear_channel()
        self.controller.set_model(model)

    def poll_results(self, person_id: int | None) -> None:
        """Show completed results and request new ones for `person_id`. Call this periodically."""
        self._person_id = person_id
        mode = self.toolbar.mode
        compare = mode is InspectorMode.TWO_MODELS
        self.controller.publish_results()
        if self.data_toolbar.uses_means and self.isVisible():
            self.controller.request_clips(compare)
            if self._content is None:
                self._refresh_views()  # The hint gives the progress.
        else:
            with_curve = mode is InspectorMode.DELETION_CURVE
            self.controller.request_inspection(person_id, compare, with_curve)

    def resizeEvent(self, event: QResizeEvent) -> None:
        """Give the viewport a fifth of the width."""
        width = max(em_to_pixels(_MIN_VIEWPORT_WIDTH_EM), self.width() // 5)
        self.viewport_container.setFixedWidth(width)

    def _create_layout(self) -> None:
        for view in (self.layers_view, self.space_time_view, self.deletion_view):
            self._view_stack.addWidget(view)
        self.heading_label.setWordWrap(True)
        self.heading_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for label in (self.heading_label, self.status_label):
            label.setMinimumWidth(1)
            label.setMargin(em_to_pixels(0.3))
        self.status_label.setIndent(em_to_pixels(0.5))
        columns = create_stack(
            self.viewport_container,
            create_stack(self.heading_label, self._view_stack),
            self.ablation_panel,
            horizontal=True,
            stretch_index=1,
        )
        footer = create_stack(self.status_label, self.color_bar, horizontal=True, stretch_index=0)
        rows = create_stack(self.toolbar, self.data_toolbar, columns, footer, stretch_index=2)
        create_row(rows, parent=self).setContentsMargins(0, 0, 0, 0)

    def _connect_signals(self) -> None:
        panel = self.ablation_panel
        self.controller.changed.connect(self._refresh_views)
        self.toolbar.changed.connect(self._refresh_views)
        self.toolbar.mode_combo.currentIndexChanged.connect(self._restart_inspection)
        self.toolbar.export_button.clicked.connect(self._open_export_dialog)
        self.data_toolbar.changed.connect(self._refresh_views)
        self.data_toolbar.data_button.clicked.connect(self._prompt_data_directory)
        self.data_toolbar.model_button.clicked.connect(self._prompt_comparison_model)
        self.data_toolbar.consensus_button.clicked.connect(self._toggle_consensus)
        self.export_dialog.accepted.connect(self._export_content)
        self.layers_view.hovered.connect(self._set_hovered_element)
        self.layers_view.clicked.connect(self._select_element)
        self.layers_view.right_clicked.connect(self._toggle_ablation)
        self.layers_view.title_clicked.connect(self.toolbar.toggle_layer)
        panel.edge_selected.connect(self._select_element)
        panel.cut_button.clicked.connect(lambda: self._toggle_ablation(self.selected_edge))
        panel.mute_button.clicked.connect(lambda: self._toggle_ablation(self.selected_joint))
        panel.restore_button.clicked.connect(lambda: self._set_surgery(Surgery()))

    def _restart_inspection(self) -> None:
        self.controller.restart_inspection()

    def _select_content(self) -> Result:
        """Return what the current mode shows, or raise an error that names the missing input."""
        mode = self.toolbar.mode
        controller = self.controller
        if self.data_toolbar.uses_means:
            clips = controller.get_clips()
            self.data_toolbar.set_data_options(clips.actions, clips.subjects)
            second_clips = controller.get_clips(comparison=mode is InspectorMode.TWO_MODELS)
            return _average_clips(clips, second_clips, self.data_toolbar.selection)
        inspections = controller.inspections
        if controller.is_loading:
            raise KinegraphError("Loading the network…")
        if not inspections:
            raise KinegraphError("The graphs appear when someone is in view.")
        if not inspections[0].graphs.layer_names:
            raise KinegraphError("This network has no graph. Its attention is on the timeline.")
        if mode is InspectorMode.DELETION_CURVE:
            if controller.deletion_curve is None:
                raise KinegraphError("Cutting edges…")
            return controller.deletion_curve
        if mode is not InspectorMode.TWO_MODELS:
            return inspections[0].graphs
        if len(inspections) < 2:
            raise KinegraphError(MISSING_MODEL_HINT)
        return Comparison(inspections[0].graphs, inspections[1].graphs)

    def _refresh_views(self) -> None:
        mode = self.toolbar.mode
        self.controller.set_channel(self.toolbar.channel)
        self.data_toolbar.set_mode(mode)
        self.data_toolbar.consensus_button.setChecked(bool(self.controller.seed_models))
        self._refresh_content()
        self.ablation_panel.setVisible(mode.supports_ablation)
        inspection = next(iter(self.controller.inspections), None)
        view = self.toolbar.view
        plot_key = (view, self.toolbar.channel, self._person_id) if inspection else None
        if plot_key is None or plot_key != self._plot_key:
            self._plot_key = plot_key
            self.ablation_panel.clear_weight_history()
        if mode.supports_ablation:
            self.ablation_panel.score_bars.shows_hint = not self.controller.is_loading
            self.ablation_panel.show_inspection(inspection, view)
            self.space_time_view.show_inspection(inspection, view, (view.layers or (0,))[0])
        self._refresh_selection()

    def _refresh_content(self) -> None:
        mode = self.toolbar.mode
        chart = None
        heading = ""
        current_view: QWidget = self.layers_view
        try:
            content = self._content = self._select_content()
            if isinstance(content, Graphs | Comparison):
                graphs = content if isinstance(content, Graphs) else content.difference
                self.toolbar.set_graph_options(graphs)
                chart = create_chart(content, self.view)
                heading = _format_heading(chart) if mode.selects_data else ""
            else:
                self.deletion_view.show_curve(content)
                heading = f"{content.label} · {format_origin(*content.description[:3])}"
                current_view = self.deletion_view
        except KinegraphError as error:
            self._content = None
            self.layers_view.hint = str(error)
        if mode is InspectorMode.SPACE_TIME:
            current_view = self.space_time_view
            heading = chart.panels[0].layer_name if chart else ""
        self._view_stack.setCurrentWidget(current_view)
        self.layers_view.set_renderer(ChartRenderer(chart) if chart else None)
        self.color_bar.show_chart(chart if current_view is self.layers_view else None)
        self.heading_label.setText(heading)
        self.heading_label.setVisible(bool(heading))
        self.toolbar.export_button.setEnabled(self._content is not None)

    def _refresh_selection(self) -> None:
        """Show the hovered, selected and ablated elements."""
        surgery = self.controller.surgery
        edge = self.selected_edge
        self.ablation_panel.update_buttons(edge, self.selected_joint, surgery)
        if (renderer := self.layers_view.renderer) is None:
            self.status_label.setText(_DELETION_NOTE if self._content else "")
            self.ablation_panel.plot_edge(None)
            return
        hovered = self._hovered_element
        renderer.selected_joint = self.selected_joint
        renderer.selected_edge = edge
        renderer.hovered_cell = hovered[1:] if isinstance(hovered, Edge) else None
        renderer.surgery = surgery if self.toolbar.mode.supports_ablation else Surgery()
        self.status_label.setText(_format_status(renderer.chart, hovered))
        if edge is None:
            self.ablation_panel.plot_edge(None)
        else:
            description = _describe_edge(edge, renderer.chart.graphs.layout.joints)
            self.ablation_panel.plot_edge(edge, f"Layer {edge.layer + 1}: {description}")
        self.layers_view.update()

    def _set_hovered_element(self, element: GraphElement | None) -> None:
        self._hovered_element = element
        self._refresh_selection()

    def _select_element(self, element: GraphElement | None) -> None:
        if isinstance(element, Edge):
            self.selected_edge = element
        else:
            self.selected_joint = None if element == self.selected_joint else element
        self._refresh_selection()

    def _toggle_ablation(self, element: GraphElement | None) -> None:
        if element is not None and self.toolbar.mode.supports_ablation:
            self._set_surgery(self.controller.surgery.toggle_target(element))

    def _set_surgery(self, surgery: Surgery) -> None:
        self.controller.set_surgery(surgery)
        self._refresh_selection()

    def _prompt_data_directory(self) -> None:
        if directory := QFileDialog.getExistingDirectory(self, "Labelled recordings"):
            self.controller.reset_source(directory)

    def _prompt_comparison_model(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Compare with", "", _MODEL_FILTER)
        if path:
            self.controller.load_comparison_model(Path(path))

    def _toggle_consensus(self) -> None:
        has_consensus = bool(self.controller.seed_models)
        self.data_toolbar.consensus_button.setChecked(has_consensus)  # Until the models load.
        paths: list[str] = []
        if not has_consensus:
            paths, _ = QFileDialog.getOpenFileNames(self, "Other seeds", "", _MODEL_FILTER)
        if paths or has_consensus:
            self.controller.load_seed_models(list(map(Path, paths)))

    def _open_export_dialog(self) -> None:
        self._exported_content = self._content  # Playback continues during the dialogs.
        self.export_dialog.open()

    def _export_content(self) -> None:
        dialog = self.export_dialog
        if not (self._exported_content and (output := dialog.prompt_output_path())):
            return
        path, overwrite = output
        export = partial(
            save_graphs,
            self._exported_content,
            path,
            self.view,
            joint=self.selected_joint,
            figure=dialog.figure_options,
            statistics=dialog.statistics_checkbox.isChecked(),
            overwrite=overwrite,
        )
        tasks = self.controller.tasks
        tasks.submit_task(export, lambda _: tasks.status_message.emit(f"Wrote {path}"))


@lru_cache(maxsize=1)  # A change of the view reuses the means and their cached intervals.
def _average_clips(
    clips: "ClipGraphs", second_clips: "ClipGraphs", selection: DataSelection
) -> Graphs | Comparison:
    mode, action, second_action, subjects, second_subjects = selection
    if mode is InspectorMode.TWO_ACTIONS and action is not None:
        return clips.compare_actions(action, second_action)
    if mode is InspectorMode.TWO_GROUPS:
        return clips.compare_subjects(subjects, second_subjects, action)
    if mode is InspectorMode.TWO_MODELS:
        return Comparison(clips.compute_mean(action), second_clips.compute_mean(action))
    return clips.compute_mean(action)


def _format_heading(chart: Chart) -> str:
    legends = [series.legend for series in chart.series[:-1]]
    return f"{'     '.join(legends) or chart.title}\n{chart.subtitle}"


def _describe_edge(edge: Edge, joint_names: Sequence[str]) -> str:
    return f"{joint_names[edge.speaker]} → {joint_names[edge.listener]}"


def _format_status(chart: Chart, hovered: GraphElement | None) -> str:
    names = chart.graphs.layout.joints
    if isinstance(hovered, Edge) and hovered.layer in chart.layers:
        return f"{_describe_edge(hovered, names)}, {_format_weights(chart, hovered)}"
    if isinstance(hovered, int):
        return f"{names[hovered]}: click to see its incoming edges; right-click to mute it."
    if chart.graphs.is_shared and len(chart.series) == 1:
        return _SHARED_GRAPH_NOTE
    has_agreement = any(series.agreement is not None for series in chart.series)
    return f"{_LEGEND} r: correlation between the seeds." if has_agreement else _LEGEND


def _format_weights(chart: Chart, edge: Edge) -> str:
    """Give a mean's or a comparison's weights in one layer, and others in every layer."""
    if len(chart.series) == 1 and not chart.graphs.terms:
        weights = chart.series[0].matrices[:, edge.listener, edge.speaker]
        return "by layer:  " + "  ".join(f"{weight:.3f}" for weight in weights)
    view = View(chart.view.part, chart.view.subset)  # A hidden edge has a weight too.
    texts = []
    for series in chart.series:
        text = f"{view.matrices(series.graphs)[edge]:.3f}"
        if (margins := view.compute_margins(series.graphs)) is not None:
            text += f" ± {margins[edge]:.3f}"
        texts.append(f"{series.symbol} = {text}" if series.symbol else text)
    suffix = "  (95% interval)" if "±" in texts[-1] else ""
    return f"{chart.graphs.layer_names[edge.layer]}:  {',  '.join(texts)}{suffix}"
