"""A minimum cut from a maximal flow: by search trees, with waves in between where the trees are slow."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.mrf.cuts.network import SINK, SOURCE, Network
from pdvision.solvers.mrf.cuts.trees import Trees, grow_and_augment, plant
from pdvision.solvers.mrf.cuts.waves import send_wave
from pdvision.solvers.mrf.search import Search

_STEPS_PER_NODE = 8  # In one iteration. Cuts of photos end within the first.
_LEAST_STEPS = 1_000_000  # In one iteration, so that no small graph runs out of iterations.
_STEPS_PER_CHUNK = 2_000_000  # Under a tenth of a second between two calls of `progress`.
_WAVE_PAIRS = 4  # They take about as long as one iteration of the search.


class Cut(ABC):
    """A labelling problem as a network, whose arrays change as flow is pushed through it."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self._trees = Trees.for_network(network)
        self._iterations = 0
        self._next_waves = 1
        plant(network, self._trees)

    @abstractmethod
    def labelling(self) -> NDArray[np.int32]:
        """Return the labels that the flow so far gives."""

    @abstractmethod
    def bound(self) -> float:
        """Return a lower bound. Any flows within their capacities give one, so it owes nothing to the search."""

    def solve(self, search: Search, energy_of: Callable[[NDArray[np.int32]], float]) -> None:
        """Run to the minimum cut, whatever the tolerance: once the graph is built, the rest is the smaller part."""
        is_minimal = False
        while not is_minimal and search.iterations < search.limit:
            search.report_progress()
            search.iterations += 1
            is_minimal = self.iterate(search.progress)
        labels = self.labelling()
        search.offer(labels, energy_of(labels))
        search.prove(self.bound())

    def iterate(self, progress: Progress) -> bool:
        """Visit each node a few times, and return whether the flow is then maximal."""
        if self._iterations == self._next_waves:
            self.send_waves(progress)
            # Waves discard the trees. Longer and longer searches in between make sure that one of them ends.
            self._next_waves *= 2
        self._iterations += 1
        steps = max(_STEPS_PER_NODE * len(self.network.excess), _LEAST_STEPS)
        for done in range(0, steps, _STEPS_PER_CHUNK):
            progress(0)
            if grow_and_augment(self.network, self._trees, min(_STEPS_PER_CHUNK, steps - done)):
                return True
        return False

    def send_waves(self, progress: Progress) -> None:
        """Gather the excess on few nodes, and start the trees afresh."""
        scratch = self._trees.orphans, self._trees.queue
        for side in (SOURCE, SINK) * _WAVE_PAIRS:
            send_wave(self.network, side, *scratch, progress)
        plant(self.network, self._trees)

    def source_side(self) -> NDArray[np.bool_]:
        """Return which nodes the source's tree holds. Once the flow is maximal, they are a minimum cut."""
        return self._trees.side == SOURCE
