"""The inspector's side panel: prediction, most influential edges and ablation controls."""

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QPushButton, QTreeWidgetItem, QVBoxLayout, QWidget

from app.gui.live.side_panel import ScoreBars
from app.gui.widgets import create_label, create_plot, create_row, create_table
from app.rendering import theme
from capture.skeleton.frame import Float32Array
from recognition.inspection.results import Inspection, View
from recognition.inspection.surgery import Edge, Surgery

_LEGEND = (
    "Effect: the fall in the top action's log-odds if that edge is cut. A tick on a bar is the "
    "probability without cuts. Click an edge to plot its weight over time."
)
_SCORE_BAR_COUNT = 3
_RANKED_EDGE_COUNT = 12
_COLUMN_WIDTHS_EM = (3.6, 7, 7, 3)
_MIN_ACTION_PROBABILITY = 0.5
_PLOT_SECONDS = 15.0
_MAX_CONNECTED_SECONDS = 0.5  # The curve is broken at a longer gap, such as a seek.
_TIME_DECIMALS = 3  # Weights are keyed by time, rounded to milliseconds.
_TIME_TOLERANCE_SECONDS = 1e-3
_POINT_STYLE = {"symbol": "o", "symbolSize": 4, "symbolPen": None, "symbolBrush": theme.EDGE}


class AblationPanel(QWidget):
    """Shows the scores with and without ablation, and plots one edge's weight over time."""

    edge_selected = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setFixedWidth(theme.em_to_pixels(25))
        self._ranked_edges: list[Edge] = []
        self._weights_by_time: dict[float, Float32Array] = {}

        self.heading_label = create_label()
        self.score_bars = ScoreBars(_SCORE_BAR_COUNT)
        self.edge_table = create_table("Layer", "Target", "Source", "Effect")
        self.cut_button = QPushButton("Cut edge")
        self.mute_button = QPushButton("Mute joint")
        self.restore_button = QPushButton("Restore all")
        self.caption_label = create_label(muted=True)
        self.weight_plot, self.weight_curve = create_plot(theme.EDGE)
        self.weight_plot.setMinimumHeight(theme.em_to_pixels(4.5))
        self.caption_label.setWordWrap(True)
        self._configure_edge_table()

        layout = QVBoxLayout(self)
        layout.addWidget(self.heading_label)
        layout.addWidget(self.score_bars)
        layout.addWidget(self.edge_table, stretch=3)
        layout.addLayout(create_row(self.cut_button, self.mute_button, self.restore_button))
        layout.addWidget(self.caption_label)
        layout.addWidget(self.weight_plot, stretch=2)

    def _configure_edge_table(self) -> None:
        table = self.edge_table
        table.setSortingEnabled(False)
        table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        for column, width in enumerate(_COLUMN_WIDTHS_EM):
            table.setColumnWidth(column, theme.em_to_pixels(width))
        table.currentItemChanged.connect(self._emit_edge_selected)

    def clear_weight_history(self) -> None:
        """Discard the plotted weights, after a change of model, person or view."""
        self._weights_by_time = {}

    def show_inspection(self, inspection: Inspection | None, view: View) -> None:
        """Show the scores and ranked edges of `inspection`, and record its weights."""
        self._ranked_edges = []
        self.edge_table.clear()
        self.heading_label.setText(_format_heading(inspection))
        if inspection is None:
            self.score_bars.show_rows([], theme.ACCENT)
            return
        rows = [
            (label, inspection.scores[label], intact_score)
            for label, intact_score in inspection.intact.items()
        ]
        self.score_bars.show_rows(rows, theme.ACCENT)
        self._fill_edge_table(inspection)
        self._record_weights(inspection, view)

    def plot_edge(self, edge: Edge | None, caption: str = "") -> None:
        """Plot the recorded weights of `edge`. None hides the plot."""
        self.weight_plot.setVisible(edge is not None)
        if edge is None:
            self.weight_curve.setData([], [])
            self.caption_label.setText(_LEGEND)
            return
        times = sorted(self._weights_by_time)
        weights = [self._weights_by_time[time].item(*edge) for time in times]
        is_connected = np.diff(times, append=np.inf) <= _MAX_CONNECTED_SECONDS
        self.weight_curve.setData(times, weights, connect=is_connected, **_POINT_STYLE)
        self.caption_label.setText(caption)

    def update_buttons(self, edge: Edge | None, joint: int | None, surgery: Surgery) -> None:
        """Enable and label the buttons for the selected `edge` and `joint`."""
        self.cut_button.setEnabled(edge is not None)
        self.cut_button.setText("Undo cut" if edge in surgery.cut else "Cut edge")
        self.mute_button.setEnabled(joint is not None)
        self.mute_button.setText("Unmute" if joint in surgery.muted else "Mute joint")
        self.restore_button.setEnabled(bool(surgery))

    def _fill_edge_table(self, inspection: Inspection) -> None:
        names = inspection.graphs.layout.joints
        ranking = inspection.ranked(_RANKED_EDGE_COUNT)
        self.edge_table.addTopLevelItems(
            [
                QTreeWidgetItem([str(layer + 1), names[listener], names[speaker], f"{effect:.2f}"])
                for (layer, listener, speaker), effect in ranking
            ]
        )
        self._ranked_edges = [edge for edge, _ in ranking]

    def _record_weights(self, inspection: Inspection, view: View) -> None:
        """Add the weights of each key frame, and drop those outside the plotted interval."""
        weights = view.compute_frame_matrices(inspection.graphs)
        times = inspection.times[-weights.shape[1] :].round(_TIME_DECIMALS).tolist()
        self._weights_by_time |= zip(times, weights.swapaxes(0, 1), strict=True)
        latest_time = inspection.times[-1]
        self._weights_by_time = {
            time: matrices
            for time, matrices in self._weights_by_time.items()
            if -_TIME_TOLERANCE_SECONDS < latest_time - time < _PLOT_SECONDS
        }

    def _emit_edge_selected(self, item: QTreeWidgetItem | None) -> None:
        if item and self._ranked_edges:
            self.edge_selected.emit(self._ranked_edges[self.edge_table.indexOfTopLevelItem(item)])


def _format_heading(inspection: Inspection | None) -> str:
    if inspection is None:
        return "Prediction"
    span = f"{inspection.times[0]:.1f} to {inspection.times[-1]:.1f} s"
    is_unknown = inspection.action < _MIN_ACTION_PROBABILITY
    return f"No action fits {span}; nearest:" if is_unknown else f"Prediction for {span}"
