"""Edge weights that keep the edges of a guide image."""

import numpy as np

from pdvision.devices import DeviceArray, namespace_of


def guide_weights(guide: DeviceArray, contrast: float) -> DeviceArray:
    """exp(-(step / contrast)²) for each axis of a (*space, channels) guide.

    The step of a colour guide is the root mean square over its channels, so a grey picture gives the
    same weights whether it is saved as grey or as RGB.
    """
    precision = np.result_type(guide.dtype, np.float32)
    weights = namespace_of(guide).zeros((guide.ndim - 1, *guide.shape[:-1]), precision)
    for axis, weight in enumerate(weights):
        inner = np.moveaxis(weight, axis, 0)[:-1]
        for channel in np.moveaxis(guide, (-1, axis), (0, 1)):
            with np.errstate(over="ignore"):
                step = np.subtract(channel[1:], channel[:-1], dtype=precision)
                step /= np.float64(contrast)
                inner -= np.square(step, out=step)
        inner /= guide.shape[-1]
        np.exp(inner, out=inner)
    return weights
