"""Rendering of a scene at any size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, QSize
from PySide6.QtGui import QImage, QPainter, QPen

from app.rendering import theme
from app.rendering.angles import draw_angles
from app.rendering.bodies import draw_body, draw_head_number, draw_shadow
from app.rendering.camera_image import draw_camera_image, is_image_dark
from app.rendering.captions import CaptionRenderer
from app.rendering.challenge_panel import draw_challenge_panel
from app.rendering.overlays import draw_legend, draw_notice, draw_prompt, draw_recording_status
from app.rendering.pipeline_panels import PipelineRenderer
from app.rendering.scene import DisplayFrame, Scene, StageLayout
from app.rendering.scoreboard import draw_person_rows, list_count_rows, list_feed_rows
from app.rendering.skeletons import (
    MAX_PIXEL_COORDINATE,
    ProjectedSkeleton,
    draw_graph_arcs,
    draw_raw_skeleton,
)
from capture.skeleton.frame import Float32Array, Frame, ImageArray, Person
from capture.skeleton.layouts import Layout
from capture.tracking.quality import find_framing_problem
from recognition.measurement.angles import measure_angles

# The width and height of the area that shows the people, as fractions of the scene's.
_STAGE_FRACTIONS = {
    StageLayout.STAGE: (1.0, 1.0),
    StageLayout.CHALLENGE: (0.68, 1.0),
    StageLayout.HOW_IT_WORKS: (0.37, 0.5),
}
_MIN_PANEL_SCENE_WIDTH_EM = 32  # A narrower scene, such as a preview, always uses STAGE.
_MIN_LEGEND_STAGE_WIDTH_EM = 22
# Maximum sizes, as fractions of the stage's width and height. They end above a group's captions.
_COUNTS_SIZE = (0.6, 0.26)
_FEED_SIZE = (0.22, 0.26)
_GRID_LINE_ROWS = 1080  # Pixel rows of the stage per pixel of line width. Width 0 is a hairline.
_DARK_IMAGE_HINT = "too dark: add light"
_BODY_EXTENT_METERS = 2.2  # Assumed length of a bounding box's longer side in a camera image.
_LARGE_CAPTION_SCALE = 1.3
_CAPTION_WIDTH_EM = 8  # Horizontal space reserved per person.
# The arcs of a distant person are widened, at most by this factor, towards those of a person on a
# stage of this height.
_MAX_ARC_WIDENING = 1.7
_ARC_STAGE_HEIGHT_METERS = 3.0
_MAX_PEOPLE_WITH_ARCS = 3  # In a larger group, only the focused person has arcs.
_CIRCLE_SEGMENTS = 48
_UNIT_CIRCLE = np.array(
    [
        (np.cos(angle), 0, np.sin(angle))
        for angle in np.linspace(0, 2 * np.pi, _CIRCLE_SEGMENTS + 1)
    ],
    np.float32,
)


def render_image(scene: Scene, size: QSize) -> QImage:
    """Render `scene` to an RGB32 image. Safe to call from any thread."""
    image = QImage(size, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        SceneRenderer(painter, scene, size).draw_scene()
    return image


class SceneRenderer:
    """Draws one scene with a painter and records where each person was drawn."""

    def __init__(
        self, painter: QPainter, scene: Scene, size: QSize, large_captions: bool = False
    ) -> None:
        self.skeletons: dict[int, ProjectedSkeleton] = {}
        """The selected people by id, filled by `draw_scene`."""
        self.framing_problems: dict[int, str] = {}
        """The framing warning of each selected person, or an empty string."""
        self._painter = painter
        self._scene = scene
        self._caption_scale = _LARGE_CAPTION_SCALE if large_captions else 1.0
        has_room = size.width() >= theme.em_to_pixels(_MIN_PANEL_SCENE_WIDTH_EM)
        self._stage_layout = scene.stage_layout if has_room else StageLayout.STAGE
        width_fraction, height_fraction = _STAGE_FRACTIONS[self._stage_layout]
        # The stage starts at the origin, so its coordinates are also those of the scene.
        self._width = round(size.width() * width_fraction)
        self._height = round(size.height() * height_fraction)
        self._stage_rect = QRectF(0, 0, self._width, self._height)
        self._bounds = QRectF(QPointF(), size)

    def draw_scene(self) -> None:
        """Draw the stage, the panels of the scene's layout and the overlays, in that order."""
        scene = self._scene
        self._painter.fillRect(self._bounds, theme.BACKGROUND)
        self._painter.save()
        self._painter.setClipRect(self._stage_rect.toRect())
        self._draw_stage()
        self._painter.restore()
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if self._stage_layout is StageLayout.CHALLENGE:
            draw_challenge_panel(self._painter, self._bounds.adjusted(self._width, 0, 0, 0), scene)
        elif self._stage_layout is StageLayout.HOW_IT_WORKS:
            self._draw_pipeline()
        if scene.recording_status:
            draw_recording_status(self._painter, self._bounds, scene.recording_status)
        if scene.prompt:
            draw_prompt(self._painter, self._bounds, scene.prompt)

    def _draw_stage(self) -> None:
        display_frame = self._scene.display_frame
        self._draw_background(display_frame.frame if display_frame else None)
        self._painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if display_frame is None:
            draw_notice(self._painter, self._stage_rect, self._scene.hint)
            return
        self._draw_zone(display_frame.frame)
        self._draw_people(display_frame)
        self._draw_angles(display_frame.frame)
        self._draw_captions(self._draw_side_boxes(display_frame.frame))
        if not display_frame.selected_people:
            notice = self._describe_empty_frame(display_frame.frame)
            draw_notice(self._painter, self._stage_rect, notice)

    def _get_focused_person_id(self) -> int | None:
        """Return the scene's focused person if that one is drawn, else the lowest drawn id."""
        person_id = self._scene.focused_person_id
        return person_id if person_id in self.skeletons else min(self.skeletons, default=None)

    def _draw_pipeline(self) -> None:
        scene = self._scene
        person_id = self._get_focused_person_id()
        skeletons = None
        if person_id is not None and scene.display_frame:
            frame = scene.display_frame.frame
            raw_person = next(person for person in frame.people if person.id == person_id)
            skeletons = (self._project_person(raw_person, frame), self.skeletons[person_id])
        renderer = PipelineRenderer(self._painter, scene, self._bounds, self._stage_rect)
        renderer.draw_panels(person_id, skeletons)

    def _describe_empty_frame(self, frame: Frame) -> str:
        person_filter = self._scene.person_filter
        if frame.error_message or person_filter is None:
            hint = f" ({_DARK_IMAGE_HINT})" if is_image_dark(frame) else ""
            return frame.error_message or f"Nobody in view{hint}"
        if person_filter.zone_radius:
            return "Step into the zone"
        return f"Person {person_filter.person_id} is out of view. Press K to unlock."

    def _draw_background(self, frame: Frame | None) -> None:
        if frame is not None and frame.image is not None:
            if not self._scene.skeleton_only:
                rect = self._compute_image_rect(frame.image)
                draw_camera_image(self._painter, rect, frame.image, self._scene.mirror)
        elif frame is None or frame.depth:  # 2D skeletons have no floor plane.
            pen = QPen(theme.with_opacity(theme.BORDER, 0.8), self._height // _GRID_LINE_ROWS)
            self._draw_world_lines(self._scene.camera.compute_floor_grid(), pen)

    def _compute_image_rect(self, image: ImageArray) -> QRectF:
        height, width = image.shape[:2]
        scale = min(self._width / width, self._height / height)
        rect = QRectF(0, 0, width * scale, height * scale)
        rect.moveCenter(self._stage_rect.center())
        return rect

    def _apply_mirror(self, positions: Float32Array) -> Float32Array:
        """Flip `positions` horizontally, in place, if the scene is mirrored."""
        if self._scene.mirror:
            positions[..., 0] = self._width - positions[..., 0]
        return positions

    def _project_world_points(self, points: Float32Array) -> tuple[Float32Array, float]:
        positions, scale = self._scene.camera.project_points(points, self._width, self._height)
        return self._apply_mirror(positions), scale

    def _project_image_points(self, pixels: Float32Array, image: ImageArray) -> Float32Array:
        rect = self._compute_image_rect(image)
        origin = np.array([rect.left(), rect.top()], np.float32)
        return self._apply_mirror(pixels * (rect.width() / image.shape[1]) + origin)

    def _project_person(self, person: Person, frame: Frame) -> ProjectedSkeleton:
        layout = frame.layout
        if frame.image is None or person.pixels is None:
            positions, scale = self._project_world_points(person.joints)
            depths = self._scene.camera.compute_depths(person.joints)
        else:
            depths = person.joints[:, 2]
            positions = self._project_image_points(person.pixels, frame.image)
            unscaled = ProjectedSkeleton.from_positions(layout, positions, person.confidence, 1)
            box = unscaled.bounding_box
            scale = min(max(box.width(), box.height()), self._height) / _BODY_EXTENT_METERS
        skeleton = ProjectedSkeleton.from_positions(layout, positions, person.confidence, scale)
        return replace(skeleton, depths=depths) if frame.depth else skeleton

    def _draw_world_lines(self, endpoints: Float32Array, pen: QPen) -> None:
        """Draw lines whose `endpoints` are world coordinates of shape (lines, 2, 3)."""
        positions, _ = self._project_world_points(endpoints)
        is_drawable = (np.abs(positions) < MAX_PIXEL_COORDINATE).all((1, 2))
        lines = positions[is_drawable].reshape(-1, 4).tolist()
        self._painter.setPen(pen)
        self._painter.drawLines([QLineF(*line) for line in lines])

    def _draw_zone(self, frame: Frame) -> None:
        """Draw the zone as a circle on the floor, or as two vertical lines without a floor."""
        person_filter = self._scene.person_filter
        if not (person_filter and person_filter.zone_radius and person_filter.zone_center):
            return
        center = person_filter.zone_center
        pen = QPen(theme.MUTED, max(2, self._height / 300))
        radius = person_filter.zone_radius * center.units_per_meter
        circle = _UNIT_CIRCLE * radius + center.position
        if frame.image is not None and person_filter.zone_pixel_bounds:
            pixels = np.column_stack([person_filter.zone_pixel_bounds, (0, 0)])
            boundaries = self._project_image_points(pixels, frame.image)
        elif frame.depth:
            circle[:, 1] = self._scene.camera.floor_height
            self._draw_world_lines(np.stack([circle[:-1], circle[1:]], 1), pen)
            return
        else:
            boundaries, _ = self._project_world_points(circle[:: _CIRCLE_SEGMENTS // 2])
        self._painter.setPen(pen)
        self._painter.drawLines([QLineF(x, 0, x, self._height) for x in boundaries[:, 0].tolist()])

    def _draw_people(self, display_frame: DisplayFrame) -> None:
        """Draw the people from back to front."""
        painter = self._painter
        frame = display_frame.frame
        selected_ids = {person.id for person in display_frame.selected_people}
        people = display_frame.smoothed_people
        skeletons = [self._project_person(person, frame) for person in people]
        has_floor = frame.depth and frame.image is None
        # In the small stage of HOW_IT_WORKS, only a camera image needs the outline's contrast.
        has_outline = frame.image is not None or self._stage_layout is not StageLayout.HOW_IT_WORKS
        dark_hint = _DARK_IMAGE_HINT if is_image_dark(frame) else ""
        for person, skeleton in zip(people, skeletons, strict=True):
            if person.id in selected_ids:
                self.skeletons[person.id] = skeleton
                self.framing_problems[person.id] = find_framing_problem(person, frame) or dark_hint
        if has_floor and self.skeletons:
            selected_people = [person for person in people if person.id in selected_ids]
            self._draw_shadows(selected_people, frame.layout)
        for index in np.argsort([-_compute_mean_depth(item) for item in skeletons]).tolist():
            person_id = people[index].id
            skeleton = skeletons[index]
            if person_id not in selected_ids:
                draw_body(painter, skeleton, theme.BORDER.lighter(130))
                continue
            draw_body(painter, skeleton, theme.get_person_color(person_id), has_outline)
            if self._scene.show_raw:
                draw_raw_skeleton(painter, self._project_person(frame.people[index], frame))
            if self._has_graph(person_id):
                self._draw_graph(person_id, skeleton)
            draw_head_number(painter, skeleton, person_id)

    def _draw_angles(self, frame: Frame) -> None:
        scene = self._scene
        for angles in measure_angles(frame) if scene.angle_names else ():
            if angles.person == scene.focused_person_id and angles.person in self.skeletons:
                draw_angles(self._painter, self.skeletons[angles.person], angles, scene.angle_names)

    def _draw_shadows(self, people: Sequence[Person], layout: Layout) -> None:
        joints = np.array([person.joints for person in people])
        joints[..., 1] = self._scene.camera.floor_height
        positions, scale = self._project_world_points(joints)
        for person, points in zip(people, positions, strict=True):
            footprint = ProjectedSkeleton.from_positions(layout, points, person.confidence, scale)
            draw_shadow(self._painter, footprint, theme.get_person_color(person.id))

    def _has_graph(self, person_id: int) -> bool:
        """Whether the stage shows arcs on this person. HOW_IT_WORKS has them in a panel."""
        scene = self._scene
        reading = scene.readings.get(person_id)
        is_shown = scene.show_graph and self._stage_layout is not StageLayout.HOW_IT_WORKS
        if len(self.skeletons) > _MAX_PEOPLE_WITH_ARCS:
            is_shown &= person_id == self._get_focused_person_id()
        return bool(is_shown and scene.graph_layout and reading and len(reading.graphs))

    def _draw_graph(self, person_id: int, skeleton: ProjectedSkeleton) -> None:
        """Draw the strongest edges of the scene's layer, clamped to the network's last layer."""
        scene = self._scene
        graphs = scene.readings[person_id].graphs
        graph_skeleton = skeleton.convert_layout(scene.graph_layout or skeleton.layout)
        scale = min(_MAX_ARC_WIDENING * skeleton.scale, self._height / _ARC_STAGE_HEIGHT_METERS)
        graph = graphs[min(scene.layer, len(graphs) - 1)]
        draw_graph_arcs(
            self._painter, graph_skeleton, graph, max(scale, skeleton.scale), theme.BACKGROUND
        )

    def _draw_side_boxes(self, frame: Frame) -> list[QRectF]:
        """Draw the legend, the counts and the feed, and return their rectangles."""
        scene = self._scene
        painter = self._painter
        font_size = max(theme.em_to_pixels(0.9), min(self._height / 34, self._width / 50))
        margin = font_size / 2
        top = margin + (theme.em_to_pixels(2.2) if scene.recording_status else 0)
        rects = []
        has_room = self._width >= theme.em_to_pixels(_MIN_LEGEND_STAGE_WIDTH_EM)
        if scene.readings and self.skeletons and has_room:
            has_arcs = any(map(self._has_graph, self.skeletons))
            legend_size = max(theme.em_to_pixels(0.85), 0.8 * font_size)
            rects.append(draw_legend(painter, self._stage_rect, legend_size, has_arcs))
        if self._stage_layout is not StageLayout.STAGE:
            return rects
        if scene.show_counts and self.skeletons:
            counts = {
                person_id: person_counts
                for person_id in self.skeletons
                if (person_counts := scene.counts.get(person_id))
            }
            title = "Counts" if counts else "Do an action to count it"
            area = QRectF(margin, top, *np.multiply(_COUNTS_SIZE, (self._width, self._height)))
            rects.append(
                draw_person_rows(painter, area, title, list_count_rows(counts), 1.2 * font_size)
            )
        if has_room and (rows := list_feed_rows(scene.recent_events, frame.time)):
            area = QRectF(0, 0, *np.multiply(_FEED_SIZE, (self._width, self._height)))
            area.moveTopRight(QPointF(self._width - margin, top))
            rects.append(
                draw_person_rows(painter, area, "Finished", rows, font_size, align_right=True)
            )
        return rects

    def _draw_captions(self, occupied_rects: list[QRectF]) -> None:
        scene = self._scene
        width_em = _CAPTION_WIDTH_EM * len(self.skeletons) + 2
        font_size = min(self._height / 20 * self._caption_scale, self._width / width_em)
        font_size = max(theme.em_to_pixels(0.9), font_size)
        captions = CaptionRenderer(self._painter, font_size, self._stage_rect, scene.labels)
        captions.caption_rects += occupied_rects
        for person_id, skeleton in sorted(self.skeletons.items()):
            if reading := scene.readings.get(person_id):
                captions.draw_reading(skeleton, reading)
            if problem := self.framing_problems[person_id]:
                captions.draw_warning(skeleton, problem)


def _compute_mean_depth(skeleton: ProjectedSkeleton) -> float:
    """Return the mean depth of the visible joints, or 0 if it is unknown."""
    is_visible = skeleton.confidence > 0
    if skeleton.depths is None or not is_visible.any():
        return 0.0
    return float(skeleton.depths[is_visible].mean())
