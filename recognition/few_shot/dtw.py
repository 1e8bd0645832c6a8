"""Dynamic time warping (DTW) of motion samples against all of a model's examples at once."""

import logging
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from capture.skeleton.frame import Float32Array, Float64Array
from recognition.examples import compute_motion_samples
from recognition.few_shot.moment_classifier import MomentClassifier
from recognition.model import Model
from recognition.tracks import Track

logger = logging.getLogger(__name__)

UNREACHABLE_COST = 1e3
"""Cumulative cost of a cell in which no alignment ends."""

_TEMPLATE_COST_OFFSET = 10 * UNREACHABLE_COST
_SKIP_PENALTY = 0.15  # Extra cost of advancing in a template without consuming an input sample.
_LENGTH_PENALTY = 4.0  # Added to each cumulative cost, since short templates match by chance.

# Logistic mapping from distance to score.
_SCORE_MIDPOINT = 1.55
_SCORE_SCALE = 0.25
_MAX_EXPONENT = 50

# Examples that vary more than the baseline within a class get a distance tolerance. On its
# own, it would let a fragment of an action or one atypical example match, so the skip penalty and
# the mean weight increase with it.
_BASELINE_INTRA_CLASS_DISTANCE = 0.65
_MAX_TOLERANCE = 0.75
_MAX_TOLERANCE_PROBES = 30
_SKIP_PENALTY_PER_TOLERANCE = 0.6
_MEAN_WEIGHT_PER_TOLERANCE = 1.0

# A label's distance is that of its nearest template, moved towards the mean over its templates.
_MEAN_WEIGHT = 0.25
_MAX_AVERAGED_DISTANCE = 3
_MAX_MEAN_EXCESS = 0.5


def extract_motion_samples(track: Track, model: Model, use_depth: bool) -> Float32Array:
    """Return the motion samples of a whole `track`, shape (samples, features)."""
    return compute_motion_samples(track, model.network, model.preprocessing, use_depth)


def convert_distances_to_scores(distances: Float64Array) -> Float64Array:
    """Map DTW `distances` to scores in [0, 1] that are comparable with the network's."""
    exponents = ((distances - _SCORE_MIDPOINT) / _SCORE_SCALE).clip(max=_MAX_EXPONENT)
    return np.asarray(1 / (1 + np.exp(exponents)))


class DtwTemplates:
    """The motion samples of a model's taught movements, concatenated into one DTW column.

    A template is the sample sequence of one example. A cell is one sample of one template.

    Attributes:
        use_depth: Whether the samples include the z axis.
        sequences: Per template, its samples, shape (samples, features).
        label_indices: Per template, its index in `model.labels`.
        lengths: Per template, its sample count.
        end_cells: Per template, the index of its last cell.
        template_indices: Per cell, the index of its template.
        prefix_lengths: Per cell, its 1-based position in its template.
        cell_progress: Per cell, `prefix_lengths` as a fraction of the template's length.
        taught_mask: Per label of the model, whether it has a template.
        tolerance: The distance that is subtracted because the examples of a label vary.
    """

    def __init__(self, model: Model, use_depth: bool) -> None:
        self.use_depth = use_depth
        examples = [example for example in model.examples if not example.is_pose]
        self.sequences = [example.get_samples(use_depth) for example in examples]
        self.label_indices = np.array([model.labels.index(item.clip_label) for item in examples])
        self._label_membership = self.label_indices == np.arange(len(model.labels))[:, None]
        self.taught_mask = self._label_membership.any(1)
        self.lengths = np.array([len(sequence) for sequence in self.sequences])
        self.end_cells = self.lengths.cumsum() - 1
        self.template_indices = np.arange(len(self.sequences)).repeat(self.lengths)
        self._cell_membership = self._label_membership[:, self.template_indices]
        self._cell_indices = np.arange(len(self.template_indices))
        self.prefix_lengths = (
            self._cell_indices - (self.end_cells - self.lengths)[self.template_indices]
        )
        self.cell_progress = self.prefix_lengths / self.lengths[self.template_indices]
        self._is_first_cell = self.prefix_lengths == 1
        self._cell_samples = np.concatenate(self.sequences)
        self._squared_norms = np.square(self._cell_samples).sum(1)
        self._classifier = MomentClassifier(self.sequences, self._label_membership)
        self._skip_penalty = _SKIP_PENALTY
        excess = self._estimate_intra_class_distance() - _BASELINE_INTRA_CLASS_DISTANCE
        self.tolerance = float(np.clip(excess, 0, _MAX_TOLERANCE))
        self._skip_penalty += _SKIP_PENALTY_PER_TOLERANCE * self.tolerance
        self._mean_weight = _MEAN_WEIGHT + _MEAN_WEIGHT_PER_TOLERANCE * self.tolerance

    def create_state(self) -> tuple[Float64Array, Float64Array]:
        """Return the initial cumulative cost and start time of the best alignment per cell."""
        cell_count = len(self._cell_indices)
        return np.full(cell_count, UNREACHABLE_COST), np.zeros(cell_count)

    def advance_state(
        self,
        costs: Float64Array,
        start_times: Float64Array,
        sample: Float32Array,
        entry_time: float | None,
    ) -> tuple[Float64Array, Float64Array]:
        """Extend all alignments by one input sample.

        Args:
            costs: Cumulative cost of the best alignment that ends in each cell, shape (cells,).
            start_times: Start time of that alignment in seconds, shape (cells,).
            sample: The next motion sample, shape (features,).
            entry_time: Time of `sample`, or None if no alignment may start at it.

        Returns:
            The updated `costs` and `start_times`.
        """
        local_costs = self._squared_norms + sample @ sample - self._cell_samples @ (2 * sample)
        local_costs = local_costs.astype(np.float64)
        entry_cost = UNREACHABLE_COST if entry_time is None else 0
        diagonal_costs = np.where(self._is_first_cell, entry_cost, np.roll(costs, 1))
        diagonal_starts = np.where(self._is_first_cell, entry_time or 0, np.roll(start_times, 1))
        start_times = np.where(diagonal_costs <= costs, diagonal_starts, start_times)
        # Matching one sample to several cells is a running minimum after subtracting the prefix
        # sums of the skip costs. A per-template offset stops it from crossing template boundaries.
        offsets = (local_costs + self._skip_penalty).cumsum()
        offsets += self.template_indices * _TEMPLATE_COST_OFFSET
        step_costs = np.minimum(diagonal_costs, costs).clip(max=UNREACHABLE_COST)
        shifted_costs = step_costs + local_costs - offsets
        running_min = np.minimum.accumulate(shifted_costs)
        source_cells = np.maximum.accumulate(
            np.where(shifted_costs == running_min, self._cell_indices, 0)
        )
        return running_min + offsets, start_times[source_cells]

    def compute_cell_distances(self, costs: Float64Array) -> Float64Array:
        """Convert cumulative `costs` to the mean cost per template sample, for each cell."""
        return np.asarray((costs + _LENGTH_PENALTY) / self.prefix_lengths - self.tolerance)

    def compute_template_distances(self, samples: Float32Array) -> Float64Array:
        """Return the DTW distance from the whole sequence `samples` to each template."""
        costs, start_times = self.create_state()
        for index, sample in enumerate(samples):
            entry_time = 0.0 if index == 0 else None
            costs, start_times = self.advance_state(costs, start_times, sample, entry_time)
        return np.asarray(costs[self.end_cells] / np.maximum(self.lengths, len(samples)))

    def compute_label_distances(self, template_distances: Float64Array) -> Float64Array:
        """Reduce `template_distances` to one distance per label, between nearest and mean."""
        membership = self._label_membership
        nearest = np.where(membership, template_distances, UNREACHABLE_COST).min(1)
        clipped = template_distances.clip(max=_MAX_AVERAGED_DISTANCE)
        mean = membership @ clipped / np.maximum(membership.sum(1), 1)
        return np.asarray(nearest + self._mean_weight * (mean - nearest).clip(0, _MAX_MEAN_EXCESS))

    def find_best_cells(self, cell_distances: Float64Array) -> NDArray[np.intp]:
        """Return each label's cell with the smallest distance; arbitrary if it has no template."""
        return np.asarray(np.where(self._cell_membership, cell_distances, np.inf).argmin(1))

    def compute_label_penalties(self, samples: Float32Array) -> Float64Array:
        """Return the amount to add to each label's distance when choosing the label of `samples`.

        It is at most the tolerance, so DTW alone decides if the examples are consistent.
        """
        return self._classifier.compute_penalties(samples, max_penalty=self.tolerance)

    def _estimate_intra_class_distance(self) -> float:
        """Return the median distance from a template to the nearest one with the same label."""
        template_count = len(self.sequences)
        nearest_distances = []
        for index in range(0, template_count, 1 + template_count // _MAX_TOLERANCE_PROBES):
            is_peer = self.label_indices == self.label_indices[index]
            is_peer[index] = False
            if is_peer.any():
                distances = self.compute_template_distances(self.sequences[index])
                nearest_distances.append(distances[is_peer].min())
        return float(np.median(nearest_distances)) if nearest_distances else 0.0


def get_templates(model: Model, has_depth: bool) -> DtwTemplates | None:
    """Return the cached templates of `model`, or None if it has no taught movement.

    Depth is used only if the input `has_depth` and all of the model's movements do too.
    """
    has_3d = [example.samples_3d is not None for example in model.examples if not example.is_pose]
    return _build_templates(model, has_depth and all(has_3d)) if has_3d else None


@lru_cache(maxsize=4)
def _build_templates(model: Model, use_depth: bool) -> DtwTemplates:
    logger.debug("Building %d DTW templates (use_depth=%s)", len(model.examples), use_depth)
    return DtwTemplates(model, use_depth)
