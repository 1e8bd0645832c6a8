"""Helpers that send input to the window and read its output."""

import csv
import select
import socket

import av
import numpy as np
from PySide6 import __version_info__
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage
from PySide6.QtWidgets import QApplication
from pythonosc.osc_packet import OscPacket

LEFT_BUTTON = Qt.MouseButton.LeftButton
_RECEIVE_TIMEOUT_SECONDS = 0.02
_MAX_DATAGRAM_BYTES = 2000
_VIDEO_PIXEL_STRIDE = 4


def drop_files(window, *paths):
    """Simulate dragging `paths` onto `window`."""
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
    position = QPointF(50, 200)
    arguments = (Qt.DropAction.CopyAction, mime_data, LEFT_BUTTON, Qt.KeyboardModifier.NoModifier)
    enter_position = position if __version_info__ >= (6, 12) else position.toPoint()
    QApplication.sendEvent(window, QDragEnterEvent(enter_position, *arguments))
    QApplication.sendEvent(window, QDropEvent(position, *arguments))


def select_item(combo_box, text):
    """Simulate choosing the item `text` in the list of `combo_box`."""
    index = combo_box.findText(text)
    assert index >= 0, text
    combo_box.setCurrentIndex(index)
    combo_box.activated.emit(index)


def grab_pixels(widget):
    """Render `widget` to an integer RGB array of shape (height, width, 3)."""
    image = widget.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
    rgba = np.array(image.constBits()).reshape(image.height(), image.width(), 4)
    return rgba[..., :3].astype(int)


def create_change_detector(widget):
    """Return a condition that holds once `widget` has rendered two different images at one size."""
    first_image_by_shape = {}

    def has_changed():
        image = grab_pixels(widget)
        return (first_image_by_shape.setdefault(image.shape, image) != image).any()

    return has_changed


def count_pixels(widget, color, tolerance=12):
    """Count the pixels within `tolerance` of `color` in every channel."""
    distances = np.abs(grab_pixels(widget) - color.getRgb()[:3]).max(-1)
    return int((distances <= tolerance).sum())


def get_frame_time(window):
    """Return the source time of the displayed frame, or -1 if there is none."""
    display_frame = window.viewport.scene.display_frame
    return display_frame.frame.time if display_frame else -1


class OscReceiver:
    """Collects the OSC messages sent to a loopback UDP port."""

    def __init__(self):
        self.messages = []
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]

    def get_messages(self, address):
        """Drain the socket, and return the parameters of every message to `address` so far."""
        while select.select([self.socket], [], [], _RECEIVE_TIMEOUT_SECONDS)[0]:
            packet = OscPacket(self.socket.recv(_MAX_DATAGRAM_BYTES))
            self.messages += [timed_message.message for timed_message in packet.messages]
        return [message.params for message in self.messages if message.address == address]


def read_csv_rows(path):
    """Return the rows of a CSV file as dictionaries."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_video_frames(path):
    """Assert that the video is H.264 in yuv420p, and return (time, subsampled RGB image) pairs."""
    step = _VIDEO_PIXEL_STRIDE
    with av.open(str(path)) as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        return [
            (frame.time, frame.to_ndarray(format="rgb24")[::step, ::step])
            for frame in video.decode(video=0)
        ]
