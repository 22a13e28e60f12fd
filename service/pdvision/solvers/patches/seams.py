"""Chooses an offset for each pixel of a hole, so that the seams between the copied regions show least.

A seam between two neighbours costs the distance between what their two offsets would copy, at both pixels (Kwatra et
al., 2003). That is a metric, so one graph cut finds the best way for an offset to take over any set of pixels.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.mrf.cuts.graph import GraphCut
from pdvision.solvers.patches.offsets import Candidates
from pdvision.solvers.patches.window import Floats, Offsets, Window, bounding_box, lengths

Pixels = NDArray[np.intp]  # places in the flattened level

_SWEEPS = 2  # over all offsets
_SEAM_REACH = 2  # How many pixels a seam may move on each finer level.
_NUDGES = np.array([(row, column) for row in (0, -1, 1) for column in (0, -1, 1)])


class Collage:
    """A level's hole, with a label for each pixel: the number of its offset. Label 0 is for pixels outside the hole."""

    def __init__(self, level: Window, features: Floats, offsets: Offsets, labels: NDArray[np.int16]) -> None:
        self.level = level
        self.offsets = offsets
        self.labels = labels
        self._features = features.reshape(labels.size, -1)
        self._labels = labels.reshape(-1)
        self._strides = np.array([labels.shape[1], 1])
        self._steps = np.concatenate([self._strides, -self._strides])[:, None]  # to the four neighbours
        self._takes_part = (level.known | level.hole).ravel()
        self._node_numbers = np.zeros(labels.size, np.int32)  # From 1, during a cut.

    @classmethod
    def cheapest(cls, level: Window, features: Floats, candidates: Candidates, progress: Progress) -> "Collage":
        """Return a collage of low cost, found by expansion moves (Boykov, Veksler and Zabih, 2001)."""
        pixels = np.flatnonzero(level.hole)
        costs = candidates.costs
        labels = np.zeros(level.hole.shape, np.int16)
        # At first each pixel takes, of the offsets that give it a source, the best for the hole as a whole.
        is_valid = np.isfinite(costs)
        ranking = np.argsort(np.where(is_valid, costs, costs[is_valid].max()).sum(1), kind="stable")
        labels[level.hole] = 1 + ranking[is_valid[ranking].argmax(0)]
        collage = cls(level, features, np.vstack([(0, 0), candidates.offsets]), labels)
        for _ in range(_SWEEPS):
            has_changed = False
            for number in ranking:
                present = collage._labels[pixels] - 1
                free = np.flatnonzero(is_valid[number] & (present != number))
                extra_costs = costs[number, free] - costs[present[free], free]
                has_changed |= collage.expand(number + 1, pixels[free], extra_costs, progress)
            if not has_changed:
                break
        return collage

    def pixel_offsets(self) -> Offsets:
        """Return the offset of each pixel of the hole."""
        return self.offsets[self.labels[self.level.hole]]

    def cost(self, candidates: Candidates) -> float:
        """Return the cost of the seams and of each pixel's offset, among candidates that are this collage's own."""
        numbers = self.labels[self.level.hole] - 1
        return float(candidates.costs[numbers, np.arange(len(numbers))].sum()) + self._all_seams_cost()

    def _all_seams_cost(self) -> float:
        """Return the cost of all seams, the one along the hole's rim included."""
        pixels, neighbours = self._pairs(np.flatnonzero(self.level.hole))
        shifts = self.offsets @ self._strides
        costs = self._seam_costs(pixels, neighbours, shifts[self._labels[pixels]], shifts[self._labels[neighbours]])
        return float(costs.sum() - costs[self._labels[neighbours] > 0].sum() / 2)  # Inner pairs came twice.

    def expand(self, label: int, nodes: Pixels, extra_costs: Floats | float, progress: Progress) -> bool:
        """Give the label to whichever of these pixels lower the cost most together, and return whether any do.

        `extra_costs` is what each pays for the change, apart from its seams.
        """
        if not len(nodes):
            return False
        self._node_numbers[nodes] = np.arange(1, len(nodes) + 1)
        pixels, neighbours = self._pairs(nodes)
        first, second = self._node_numbers[pixels] - 1, self._node_numbers[neighbours] - 1
        self._node_numbers[nodes] = 0
        once = second < first  # Each pair of nodes came twice. A neighbour that is no node has the number -1.
        pixels, neighbours, first, second = pixels[once], neighbours[once], first[once], second[once]
        inner = second >= 0

        shifts = self.offsets @ self._strides
        own, other, new = shifts[self._labels[pixels]], shifts[self._labels[neighbours]], shifts[label]
        second_keeps = self._seam_costs(pixels, neighbours, new, other)
        both_keep = np.zeros_like(second_keeps)
        first_keeps = second_keeps.copy()
        seam = np.flatnonzero(own != other)
        both_keep[seam] = self._seam_costs(pixels[seam], neighbours[seam], own[seam], other[seam])
        first_keeps[seam] = self._seam_costs(pixels[seam], neighbours[seam], own[seam], new)

        # Each pair's four costs, as a weight for unequal choices and a cost for each node that switches.
        weights = np.where(inner, np.maximum(first_keeps + second_keeps - both_keep, 0) / 2, 0)
        costs = np.zeros((2, len(nodes)))
        costs[1] = extra_costs + np.bincount(first, second_keeps - both_keep - weights, len(nodes))
        costs[1] += np.bincount(second[inner], (first_keeps - both_keep - weights)[inner], len(nodes))
        edges = np.stack([first[inner], second[inner]], 1).astype(np.uint32)
        cut = GraphCut(costs, edges, weights[inner].astype(float), progress)
        while not cut.iterate(progress):
            pass
        switching = cut.source_side()
        self._labels[nodes[switching]] = label
        return bool(switching.any())

    def refined(self, finer: Window, progress: Progress) -> "Collage":
        """Return the collage on a level of twice the size, with its offsets and its seams adjusted to that."""
        labels = self.labels.repeat(2, 0).repeat(2, 1) * finer.hole
        collage = Collage(finer, finer.values, 2 * self.offsets, labels)
        outlines = collage._outlines()
        for label, outline in outlines.items():
            collage._nudge(label, outline)
        reach = np.arange(-_SEAM_REACH, _SEAM_REACH + 1)
        square = np.add.outer(reach * labels.shape[1], reach).ravel()
        for label, outline in outlines.items():
            near = np.unique(outline[:, None] + square)
            near = near[finer.hole.ravel()[near] & (collage._labels[near] != label)]
            near = near[finer.sources.take(near + collage.offsets[label] @ collage._strides, mode="clip")]
            collage.expand(label, near, 0, progress)
        return collage

    def _outlines(self) -> dict[int, Pixels]:
        """Return the pixels of each label that touch another label."""
        box = bounding_box(self.level.hole, 1)
        labels = self.labels[box]
        is_outline = (cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0) & (labels > 0)
        pixels = (np.argwhere(is_outline) + [side.start for side in box]) @ self._strides
        own = labels[is_outline]
        return {int(label): pixels[own == label] for label in np.unique(own)}

    def _nudge(self, label: int, outline: Pixels) -> None:
        """Move a label's offset by up to one pixel, to where its seams cost least."""
        offsets = self.offsets[label] + _NUDGES
        offsets = offsets[self.level.sources.ravel()[outline + (offsets @ self._strides)[:, None]].all(1)]
        pixels, neighbours = self._pairs(outline)
        across = self._labels[neighbours] != label
        pixels, neighbours = pixels[across], neighbours[across]
        other = (self.offsets @ self._strides)[self._labels[neighbours]]
        costs = [self._seam_costs(pixels, neighbours, shift, other).sum() for shift in offsets @ self._strides]
        self.offsets[label] = offsets[np.argmin(costs)]

    def _pairs(self, pixels: Pixels) -> tuple[Pixels, Pixels]:
        """Return each pixel beside each of its neighbours that is known or in the hole."""
        neighbours = (pixels + self._steps).ravel()
        present = self._takes_part[neighbours]
        return np.tile(pixels, len(self._steps))[present], neighbours[present]

    def _seam_costs(self, pixels: Pixels, neighbours: Pixels, one: Pixels, other: Pixels) -> Floats:
        """Return the costs of seams between two shifts. On the rim only the known pixel tells, and counts twice."""

        def distances(places: Pixels) -> Floats:
            return lengths(self._features.take(places + one, 0) - self._features.take(places + other, 0))

        is_rim = self._labels[neighbours] == 0
        return distances(neighbours) + distances(np.where(is_rim, neighbours, pixels))
