"""A matplotlib figure that is laid out in millimeters, and the colors of print figures."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties

from recognition.inspection.figure_layout import (
    LINE_SPACING,
    MARGIN,
    MM_PER_POINT,
    SMALL_POINTS,
    TEXT_POINTS,
    TITLE_POINTS,
    create_font,
    wrap_text,
)
from recognition.inspection.figure_options import FigureOptions

# Orange and blue remain distinct with every common color vision deficiency.
POSITIVE_COLOR = "#b84500"
NEGATIVE_COLOR = "#00629e"
BONE_COLOR = "#b4bac2"
LINE_COLOR = "#666666"
LINE_POINTS = 0.4

_MM_PER_INCH = 25.4


class Page:
    """A figure that is filled from the top, in millimeters. `finalize_figure` sets its height."""

    def __init__(self, width: float) -> None:
        self.width = width
        self.bottom = MARGIN
        self.figure = Figure()
        self.canvas = self.figure.add_axes((0, 0, 1, 1))
        self.canvas.set_axis_off()

    def draw_text(
        self,
        x: float,
        y: float,
        text: str,
        font: FontProperties,
        alignment: str = "center",
        rotation: float = 0,
    ) -> None:
        """Draw one line, vertically centered on `y` before the rotation."""
        self.canvas.text(
            x,
            y,
            text,
            fontproperties=font,
            horizontalalignment=alignment,
            verticalalignment="center_baseline",
            rotation=rotation,
            rotation_mode="anchor",
            parse_math=False,
        )

    def add_paragraph(self, text: str, points: float, bold: bool = False) -> None:
        """Append `text`, wrapped to the page's width, at a font size of `points`."""
        font = create_font(points, bold)
        line_height = get_line_height(points)
        for line in wrap_text(text, font, self.width - 2 * MARGIN):
            self.draw_text(MARGIN, self.bottom + line_height / 2, line, font, "left")
            self.bottom += line_height

    def add_heading(self, title: str, subtitle: str, options: FigureOptions) -> None:
        """Append `title` and `subtitle`, unless `options.title` replaces or removes them."""
        if options.title != "":
            self.add_paragraph(options.title or title, TITLE_POINTS, bold=True)
            self.add_paragraph(subtitle, TEXT_POINTS)

    def add_axes(self, left: float, width: float, height: float) -> Axes:
        """Append axes of `width` and `height` at `left`, all in millimeters."""
        axes = self.canvas.inset_axes(
            (left, self.bottom, width, height), transform=self.canvas.transData
        )
        axes.tick_params(labelsize=SMALL_POINTS, width=LINE_POINTS, length=2, pad=1.5)
        for spine in axes.spines.values():
            spine.set_linewidth(LINE_POINTS)
        self.bottom += height
        return axes

    def finalize_figure(self) -> Figure:
        """Fit the height to the content, and return the figure."""
        height = self.bottom + MARGIN
        self.figure.set_size_inches(self.width / _MM_PER_INCH, height / _MM_PER_INCH)
        self.canvas.set(xlim=(0, self.width), ylim=(height, 0))
        return self.figure


def get_line_height(points: float) -> float:
    """Return the height in millimeters of a line of text with a font size of `points`."""
    return points * MM_PER_POINT * LINE_SPACING
