"""The edges and joints that an ablation removes. This module does not import torch."""

from dataclasses import dataclass, replace
from typing import NamedTuple


class Edge(NamedTuple):
    """A directed edge of one layer's graph. All indices are zero-based."""

    layer: int
    listener: int
    speaker: int


@dataclass(frozen=True)
class Surgery:
    """An ablation: the edges and joints to remove from a forward pass.

    Attributes:
        cut: Edges whose weight becomes 0 in every subset. The other weights are not renormalized.
        muted: Indices of joints that become invisible and whose outgoing edges become 0.
    """

    cut: frozenset[Edge] = frozenset()
    muted: frozenset[int] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.cut or self.muted)

    def toggle_target(self, target: Edge | int) -> "Surgery":
        """Return a copy in which the edge or joint `target` is removed, or restored if it was."""
        if isinstance(target, Edge):
            return replace(self, cut=self.cut ^ {target})
        return replace(self, muted=self.muted ^ {target})
