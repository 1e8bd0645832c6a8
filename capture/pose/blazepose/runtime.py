"""LiteRT inference on rotated square crops of an image."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from queue import SimpleQueue

import cv2
import flatbuffers
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import ModelT

from capture.skeleton.frame import Float32Array, ImageArray
from capture.threads import select_thread_count

_BODY_CROP_SCALE = 2.5  # Side of a body crop, relative to the distance of its alignment points.


@dataclass(frozen=True, slots=True)
class RotatedCrop:
    """A square region of an image, in pixels, rotated by `angle` radians about its center."""

    center_x: float
    center_y: float
    size: float
    angle: float = 0.0

    @classmethod
    def from_alignment_points(cls, hips: Float32Array, top: Float32Array) -> "RotatedCrop":
        """Create the crop in which a body is upright, from two pixel positions of shape (2,)."""
        delta_x, delta_y = (top - hips).tolist()
        angle = math.pi / 2 - math.atan2(-delta_y, delta_x)
        size = _BODY_CROP_SCALE * math.hypot(delta_x, delta_y)
        return cls(hips.item(0), hips.item(1), size, angle)

    @property
    def rotation_matrix(self) -> Float32Array:
        """The rotation from crop axes to image axes, shape (2, 2)."""
        cos = math.cos(self.angle)
        sin = math.sin(self.angle)
        return np.array([[cos, -sin], [sin, cos]], np.float32)

    @property
    def alignment_points(self) -> Float32Array:
        """The inverse of `from_alignment_points`, shape (2, 2)."""
        points = np.array([[0.5, 0.5], [0.5, 0.5 - 1 / _BODY_CROP_SCALE]], np.float32)
        return self.map_to_image(points)

    def map_to_image(self, points: Float32Array) -> Float32Array:
        """Convert points of shape (..., 2) from crop coordinates in [0, 1] to image pixels."""
        center = np.array([self.center_x, self.center_y], np.float32)
        return ((points - 0.5) * self.size) @ self.rotation_matrix.T + center


class LiteRtNetwork:
    """A LiteRT model whose input is one square image. It is thread-safe."""

    def __init__(
        self,
        path: Path,
        input_min: float,
        border_mode: int,
        unused_outputs: tuple[str, ...] = (),
        interpreter_count: int = 1,
    ) -> None:
        """Load the model.

        Args:
            path: The .tflite file.
            input_min: Pixel values are scaled to [input_min, 1].
            border_mode: OpenCV border mode for the part of a crop outside the image.
            unused_outputs: Names of the outputs that need not be computed.
            interpreter_count: Maximum number of concurrent inferences. The threads of
                `select_thread_count` are divided among them.
        """
        content = path.read_bytes()
        if unused_outputs:
            content = _prune_outputs(content, unused_outputs)
        thread_count = max(1, select_thread_count() // interpreter_count)
        self._idle_interpreters: SimpleQueue[Interpreter] = SimpleQueue()
        for _ in range(interpreter_count):
            interpreter = Interpreter(model_content=content, num_threads=thread_count)
            interpreter.allocate_tensors()
            self._idle_interpreters.put(interpreter)
        (input_details,) = interpreter.get_input_details()
        self._input_index = input_details["index"]
        self._input_size = int(input_details["shape"][1])
        self._output_indices = {
            details["name"]: details["index"] for details in interpreter.get_output_details()
        }
        self._input_min = input_min
        self._border_mode = border_mode

    def run_inference(self, image: ImageArray, crop: RotatedCrop) -> dict[str, Float32Array]:
        """Return the outputs for `crop` of an RGB image by name, without their batch axis."""
        origin = crop.map_to_image(np.zeros(2, np.float32))
        transform = np.column_stack([crop.rotation_matrix * (crop.size / self._input_size), origin])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        input_shape = (self._input_size, self._input_size)
        cropped = cv2.warpAffine(image, transform, input_shape, None, flags, self._border_mode)
        interpreter = self._idle_interpreters.get()
        try:
            batch = interpreter.tensor(self._input_index)()
            np.multiply(cropped, np.float32((1 - self._input_min) / 255), out=batch[0])
            if self._input_min:
                batch += self._input_min
            del batch  # LiteRT refuses to run while a view of its memory exists.
            interpreter.invoke()
            return {
                name: interpreter.get_tensor(index)[0]
                for name, index in self._output_indices.items()
            }
        finally:
            self._idle_interpreters.put(interpreter)


def apply_sigmoid(logits: Float32Array) -> Float32Array:
    """Apply the logistic function, in a form that cannot overflow."""
    return np.asarray((1 + np.tanh(logits / 2)) / 2)


@lru_cache(maxsize=2)
def _prune_outputs(content: bytes, unused_outputs: Collection[str]) -> bytes:
    """Remove outputs from a serialized model, with the operators that only they depend on.

    LiteRT runs every operator, regardless of which outputs are read.
    """
    model = ModelT.InitFromPackedBuf(content, 0)
    (graph,) = model.subgraphs
    graph.outputs = [
        index for index in graph.outputs if graph.tensors[index].name.decode() not in unused_outputs
    ]
    required_tensors = set(graph.outputs)
    required_operators = []
    for operator in reversed(graph.operators):
        if required_tensors.intersection(operator.outputs):
            required_operators.append(operator)
            required_tensors.update(operator.inputs)
    graph.operators = required_operators[::-1]
    model.signatureDefs = None
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
