"""Per-person captions: what the person is doing now, and how to fix a framing problem."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from app.rendering import theme
from app.rendering.bodies import HEAD_INDEX, compute_head_radius
from app.rendering.overlays import draw_meter
from app.rendering.skeletons import ProjectedSkeleton
from app.rendering.sprites import draw_sprite
from app.rendering.text import CENTER, draw_person_badge, elide_text
from recognition.events import Reading

_MIN_GUESS_SCORE = 0.3
_SPACING_PIXELS = 4
_MIN_FONT_EM = 0.85
_MAX_TEXT_WIDTH = 0.75  # Fraction of the scene's width.
_ROW_OFFSET_PASSES = ((0, -1, -2, -3), (1, 2, 3))  # Rows tried, in order, to avoid an overlap.
_BACKGROUND_COLOR = theme.with_opacity(theme.PANEL, 0.9)
_GUESS_COLOR = theme.MUTED.lighter(115)
_TEXT_COLORS = {"action": theme.BACKGROUND, "guess": _GUESS_COLOR}

# Relative to the font size of an action label.
_SECONDARY_FONT_SCALE = 0.8
_NOTE_FONT_SCALE = 0.7
_WARNING_FONT_SCALE = 0.65
_HEAD_GAP = 0.4
_MIN_HEADROOM = 2.1  # The height of a caption with a note.

_ROW_HEIGHT_LINES = 1.35
# Fractions of the height of a caption's main row.
_BADGE_RADIUS = 0.4
_PROGRESS_HEIGHT = 0.3


class Caption(NamedTuple):
    """The text above a person, and its certainty."""

    text: str
    kind: Literal["action", "guess", "posture", "motion"]
    note: str = ""
    """A dimmed line above a posture: the best guess, or "moving"."""


def select_caption(reading: Reading, labels: Sequence[str] = ()) -> Caption:
    """Return the action under way, else the posture and the best guess, else the motion.

    A guess often lasts for only a few frames, so it does not replace a known posture.

    Args:
        reading: The person's latest reading.
        labels: The label of each of `reading.scores`. Without them there is no guess.
    """
    if reading.state == "acting" and reading.label:
        return Caption(reading.label, "action")
    guess = _find_guess(reading, labels)
    is_unrecognized = reading.state == "unknown"
    if reading.posture != "unknown":
        return Caption(reading.posture, "posture", guess or ("moving" if is_unrecognized else ""))
    if guess:
        return Caption(guess, "guess")
    return Caption("moving" if is_unrecognized or reading.key_frame else "still", "motion")


def _find_guess(reading: Reading, labels: Sequence[str]) -> str:
    """Return the best label with a question mark, or an empty string if its score is too low."""
    if reading.state == "still" or not labels or len(labels) != len(reading.scores):
        return ""
    index = int(reading.scores.argmax())
    # The score of a finished action decays slowly, and is no guess about the present.
    is_guess = reading.scores[index] >= _MIN_GUESS_SCORE and labels[index] != reading.label
    return f"{labels[index]}?" if is_guess else ""


def _compute_head_rect(skeleton: ProjectedSkeleton) -> QRectF:
    """Return the square around the head or, if that is hidden, around the top of the body."""
    body = skeleton.common_skeleton
    box = body.bounding_box
    x, y = box.center().x(), box.top()
    if body.confidence[HEAD_INDEX]:
        x, y = body.positions[HEAD_INDEX].tolist()
    radius = compute_head_radius(body)
    return QRectF(x - radius, y - radius, 2 * radius, 2 * radius)


def _draw_box(painter: QPainter, rect: QRectF, color: QColor, corner_radius: float) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(color)
    painter.drawRoundedRect(rect, corner_radius, corner_radius)


def _draw_caption(
    painter: QPainter,
    box: QRectF,
    caption: Caption,
    person_id: int,
    font_size: float,
    row_height: float,
) -> None:
    """Draw the badge and the text in the last `row_height` pixels of `box`, and the note above."""
    is_action = caption.kind == "action"
    color = theme.get_person_color(person_id) if is_action else _BACKGROUND_COLOR
    _draw_box(painter, box, color, row_height / 2)
    row = box.adjusted(0, box.height() - row_height, 0, 0)
    font_scale = 1 if is_action else _SECONDARY_FONT_SCALE
    painter.setFont(theme.create_font(font_size * font_scale, bold=is_action))
    painter.setPen(_TEXT_COLORS.get(caption.kind, theme.TEXT))
    painter.drawText(row.adjusted(row_height, 0, -row_height / 4, 0), CENTER, caption.text)
    if caption.note:
        painter.setFont(theme.create_font(font_size * _NOTE_FONT_SCALE))
        painter.setPen(_GUESS_COLOR)
        note_rect = box.adjusted(0, row_height / 8, 0, -row_height * 7 / 8)
        painter.drawText(note_rect, CENTER, caption.note)
    badge_center = row.topLeft() + QPointF(row_height / 2, row_height / 2)
    badge_radius = _BADGE_RADIUS * row_height
    if is_action:  # Separates the badge from a box of the same color.
        painter.setPen(QPen(theme.BACKGROUND, row_height / 10))
        painter.drawEllipse(badge_center, badge_radius, badge_radius)
    draw_person_badge(painter, badge_center, badge_radius, person_id)


class CaptionRenderer:
    """Draws the captions of one frame inside `bounds`, avoiding overlaps between them."""

    def __init__(
        self, painter: QPainter, font_size: float, bounds: QRectF, labels: Sequence[str] = ()
    ) -> None:
        self.caption_rects: list[QRectF] = []
        """The occupied rectangles, which further captions avoid."""
        self._painter = painter
        self._font_size = font_size
        self._bounds = bounds
        self._area = bounds.adjusted(*[_SPACING_PIXELS] * 2, *[-_SPACING_PIXELS] * 2)
        self._labels = labels
        self._max_text_width = int(bounds.width() * _MAX_TEXT_WIDTH)

    def draw_reading(self, skeleton: ProjectedSkeleton, reading: Reading) -> None:
        """Draw the person's number and caption above the body. Only an action is filled."""
        caption = select_caption(reading, self._labels)
        is_action = caption.kind == "action"
        progress = reading.progress if is_action else None
        font_size = self._font_size * (1 if is_action else _SECONDARY_FONT_SCALE)
        text = elide_text(caption.text, font_size, self._max_text_width, is_action)
        note = elide_text(caption.note, self._font_size * _NOTE_FONT_SCALE, self._max_text_width)
        row_height = text.height * _ROW_HEIGHT_LINES
        progress_height = 0 if progress is None else _PROGRESS_HEIGHT * row_height
        box_size = QSizeF(
            max(text.width + 1.5 * row_height, note.width + 0.75 * row_height),
            row_height + (note.height if note.text else 0),
        )
        head_rect = _compute_head_rect(skeleton)
        rect = self._reserve_caption_rect(
            skeleton, head_rect, box_size + QSizeF(0, progress_height)
        )
        self._draw_leader_line(rect, head_rect, theme.get_person_color(reading.person))
        draw_sprite(
            self._painter,
            QRectF(rect.topLeft(), box_size),
            _draw_caption,
            Caption(text.text, caption.kind, note.text),
            reading.person,
            self._font_size,
            row_height,
        )
        if progress is not None:
            inset = row_height / 3
            meter_rect = rect.adjusted(inset, box_size.height() + progress_height / 4, -inset, 0)
            draw_meter(self._painter, meter_rect, progress, theme.TEXT)

    def draw_warning(self, skeleton: ProjectedSkeleton, text: str) -> None:
        """Draw `text` below the body, dark on white."""
        font_size = max(theme.em_to_pixels(_MIN_FONT_EM), self._font_size * _WARNING_FONT_SCALE)
        warning = elide_text(text, font_size, self._max_text_width, bold=True)
        height = warning.height * _ROW_HEIGHT_LINES
        rect = QRectF(0, 0, warning.width + 0.75 * height, height)
        box = skeleton.bounding_box
        rect.moveCenter(QPointF(box.center().x(), box.bottom() + self._font_size * 1.1))
        rect = self._reserve_rect([rect], self.caption_rects)
        _draw_box(self._painter, rect, theme.TEXT, height / 2)
        self._painter.setFont(theme.create_font(font_size, bold=True))
        self._painter.setPen(theme.BACKGROUND)
        self._painter.drawText(rect, CENTER, warning.text)

    def _draw_leader_line(self, rect: QRectF, head_rect: QRectF, color: QColor) -> None:
        """Connect a caption that lies above the head to it."""
        if rect.bottom() < head_rect.top():
            head_x = head_rect.center().x()
            x = min(max(head_x, rect.left() + self._font_size), rect.right() - self._font_size)
            self._painter.setPen(QPen(color, max(1.5, self._font_size / 16)))
            self._painter.drawLine(QLineF(x, rect.bottom(), head_x, head_rect.top()))

    def _reserve_caption_rect(
        self, skeleton: ProjectedSkeleton, head_rect: QRectF, size: QSizeF
    ) -> QRectF:
        """Reserve `size` above the body or, if there is no room, beside the head."""
        gap = _HEAD_GAP * self._font_size
        body_top = skeleton.common_skeleton.bounding_box.top() - head_rect.height() / 2
        above = QRectF(QPointF(), size)
        above.moveCenter(head_rect.center())
        offset = (size.width() + head_rect.width()) / 2 + gap
        if head_rect.center().x() > self._bounds.center().x():
            offset = -offset
        rects = [above.translated(offset, 0), above.translated(-offset, 0)]
        # The limit does not depend on `size`, so that a new text does not change the position.
        if head_rect.top() - self._area.top() >= _MIN_HEADROOM * self._font_size:
            above.moveBottom(body_top - gap)
            rects.insert(0, above)
        return self._reserve_rect(rects, [*self.caption_rects, head_rect])

    def _reserve_rect(self, preferred_rects: list[QRectF], obstacles: list[QRectF]) -> QRectF:
        """Occupy a free position near one of `preferred_rects`, or else the first of them."""
        rects = list(map(self._clamp_rect, preferred_rects))
        row_rects = (
            rect.translated(0, offset * (rect.height() + _SPACING_PIXELS))
            for offsets in _ROW_OFFSET_PASSES
            for rect in rects
            for offset in offsets
        )
        free_rects = (self._shift_to_free_rect(rect, obstacles) for rect in row_rects)
        self.caption_rects.append(next(filter(None, free_rects), rects[0]))
        return self.caption_rects[-1]

    def _clamp_rect(self, rect: QRectF) -> QRectF:
        area = self._area
        left = max(area.left(), min(rect.left(), area.right() - rect.width()))
        top = max(area.top(), min(rect.top(), area.bottom() - rect.height()))
        return QRectF(left, top, rect.width(), rect.height())

    def _shift_to_free_rect(self, rect: QRectF, obstacles: list[QRectF]) -> QRectF | None:
        """Shift `rect` horizontally past `obstacles`, by less than half its width, if possible."""
        max_shift = max(0, rect.width() / 2 - self._font_size)
        shifts = [0.0]
        for obstacle in filter(rect.intersects, obstacles):
            shifts.append(obstacle.right() + _SPACING_PIXELS - rect.left())
            shifts.append(obstacle.left() - _SPACING_PIXELS - rect.right())
        for shift in sorted(shifts, key=abs):
            candidate = rect.translated(shift, 0)
            is_allowed = abs(shift) <= max_shift and self._bounds.contains(candidate)
            if is_allowed and not any(map(candidate.intersects, obstacles)):
                return candidate
        return None
