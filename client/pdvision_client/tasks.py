"""The tasks, written once for both clients. Inputs are arrays, nested lists, paths or a file's bytes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, TypeVar, Unpack

from pdvision_client import options as takes
from pdvision_client.options import Source

Answer = TypeVar("Answer")


class Tasks(ABC, Generic[Answer]):
    """All outputs come back, unless `output` names some."""

    @abstractmethod
    def _run(self, task: str, outputs: str, options: Mapping[str, Any], **inputs: Source | None) -> Answer: ...

    def rof(self, image: Source, **options: Unpack[takes.Smoothing]) -> Answer:
        """Total variation smoothing."""
        return self._run("rof", "image", options, image=image)

    def wrof(
        self,
        image: Source,
        edge_weights: Source | None = None,
        guide: Source | None = None,
        **options: Unpack[takes.Wrof],
    ) -> Answer:
        """Smoothing with a weight for each edge, or one that keeps a guide's edges."""
        return self._run("wrof", "image", options, image=image, edge_weights=edge_weights, guide=guide)

    def tv_l1(self, image: Source, **options: Unpack[takes.Smoothing]) -> Answer:
        """Removes details by their size."""
        return self._run("tv-l1", "image", options, image=image)

    def denoise(self, image: Source, **options: Unpack[takes.Denoise]) -> Answer:
        """Removes noise with a trained network."""
        return self._run("denoise", "image", options, image=image)

    def graph_cut(self, costs: Source, edge_weights: Source | None = None, **options: Unpack[takes.Cut]) -> Answer:
        """A minimum cut."""
        return self._run("graph-cut", "labels", options, costs=costs, edge_weights=edge_weights)

    def segment(self, image: Source, scribbles: Source | None = None, **options: Unpack[takes.Segment]) -> Answer:
        """Cuts objects out, from strokes or a box."""
        return self._run("segment", "labels,overlay,cutout", options, image=image, scribbles=scribbles)

    def mrf(
        self,
        costs: Source | None = None,
        edge_weights: Source | None = None,
        regions: Source | None = None,
        graph: Source | None = None,
        **options: Unpack[takes.Mrf],
    ) -> Answer:
        """A labelling with a proven lower bound."""
        return self._run("mrf", "labels", options, costs=costs, edge_weights=edge_weights, regions=regions, graph=graph)

    def stereo(self, left: Source, right: Source, **options: Unpack[takes.Stereo]) -> Answer:
        """The left view's disparity."""
        depth = ",depth" if options.get("baseline") else ""
        return self._run("stereo", f"disparity,confidence,occluded,preview{depth}", options, left=left, right=right)

    def crf(
        self, image: Source | None = None, features: Source | None = None, **options: Unpack[takes.Learned]
    ) -> Answer:
        """Labels each pixel with a trained CRF."""
        return self._run("crf", "labels", options, image=image, features=features)

    def cluster(self, points: Source, **options: Unpack[takes.Learned]) -> Answer:
        """Groups points around exemplars."""
        return self._run("cluster", "labels,exemplars", options, points=points)
