"""The methods that solvers call on trained models, which the runtime's models have."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import Device, DeviceArray, Gpu
from pdvision.progress import Progress


class Smoother(Protocol):
    """A network that approximates total variation smoothing: a PD-CNN."""

    def apply(
        self,
        image: NDArray[Any],
        weights: tuple[float, ...],
        edge_weights: NDArray[Any] | None = None,
        *,
        device: Device = ...,
        progress: Progress = ...,
    ) -> NDArray[np.floating]: ...


class FeatureExtractor(Protocol):
    """A network from (channels, height, width) features to a CRF's potentials."""

    def run_in_tiles(self, features: NDArray[Any], device: Device, progress: Progress) -> dict[str, NDArray[Any]]: ...

    def run_on_gpu(self, features: NDArray[Any], gpu: Gpu) -> dict[str, Any]: ...

    def padded_space(self, space: tuple[int, ...]) -> tuple[int, ...]: ...

    def run_padded(self, features: DeviceArray, space: tuple[int, ...], gpu: Gpu) -> dict[str, Any]: ...

    @property
    def finisher(self) -> "FeatureExtractor | None": ...
