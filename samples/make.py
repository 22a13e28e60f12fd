"""Makes the samples of the manual and the playground from the CC0 photos that come with scikit-image."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter, map_coordinates
from skimage import data

HERE = Path(__file__).parent
PLAYGROUND = HERE.parent / "service/pdvision/api/playground/samples"
WIDTH, HEIGHT, FOCAL_LENGTH, BASELINE = 600, 400, 520, 0.2
RAYS = 3  # along each side of a pixel
_LIGHT = np.array([-0.5, -0.7, -0.5])
_BALLS = [((-1.0, 0.55, 3.3), 0.45, (1.5, 0.7, 0.5)), ((1.45, 0.4, 4.4), 0.6, (0.6, 0.9, 1.6))]


def _looked_up(picture: NDArray[Any], down: NDArray[Any], across: NDArray[Any]) -> NDArray[Any]:
    """`down` and `across` run from 0 to 1 over the picture."""
    places = [down * picture.shape[0], across * picture.shape[1]]
    planes = np.moveaxis(np.atleast_3d(picture), 2, 0) / 255
    return np.stack([map_coordinates(plane, places, order=1, mode="mirror") for plane in planes], -1)


def trace(camera: float, rays: NDArray[Any]) -> NDArray[np.uint8]:
    """A lawn, a wall, two balls and a picture, seen from x = `camera` along rays whose z is 1. y points down."""
    eye, nearest, colours = np.array([camera, 0, 0]), np.full(rays.shape[:2], np.inf), np.zeros(rays.shape)

    def plane(normal: tuple[float, ...], offset: float) -> NDArray[Any]:
        """Where each ray meets it: x, y and z."""
        with np.errstate(divide="ignore"):
            depth = (offset - eye @ normal) / (rays @ normal)
        return np.moveaxis(eye + rays * np.where(depth > 0, depth, 99).clip(max=99)[..., None], -1, 0)

    def show(depth: NDArray[Any], colour: NDArray[Any]) -> None:
        seen = depth < nearest
        nearest[seen], colours[seen] = depth[seen], colour[seen]

    x, y, z = plane((0, 1, 0), 1)
    show(z, _looked_up(data.grass(), z / 3, x / 3) * (0.75, 1.2, 0.5))
    x, y, z = plane((-0.45, 0, 1), 7)
    show(
        z,
        _looked_up(data.brick(), x / 5, y / 4) * (1.6, 1.2, 1) * (0.6 + _looked_up(data.gravel(), x / 4, y / 4) / 1.5),
    )
    x, y, z = plane((0.5, 0, 1), 4.2)
    show(
        np.where((abs(x - 0.1) < 0.85) & (y > -0.3), z, np.inf),
        _looked_up(data.chelsea(), (y + 0.3) / 1.3, (x + 0.75) / 1.7),
    )
    for centre, radius, tint in _BALLS:
        along, lengths = rays @ (centre - eye), np.square(rays).sum(-1)
        inside = along**2 - lengths * (np.square(centre - eye).sum() - radius**2)
        depth = (along - np.sqrt(inside.clip(0))) / lengths
        normals = (eye + rays * depth[..., None] - centre) / radius
        skin = 0.3 + 0.6 * _looked_up(data.gravel(), normals[..., 1] / 4, normals[..., 0] / 4)
        show(np.where(inside > 0, depth, np.inf), skin * tint * (0.5 + 0.7 * (normals @ _LIGHT).clip(0))[..., None])
    return np.uint8(255 * colours.clip(0, 1).reshape(len(rays) // RAYS, RAYS, -1, RAYS, 3).mean((1, 3)))


def render(camera: float) -> NDArray[np.uint8]:
    """The scene as a rectified view."""
    rows, columns = np.mgrid[: HEIGHT * RAYS, : WIDTH * RAYS] / RAYS
    rays = np.stack([(columns - WIDTH / 2) / FOCAL_LENGTH, (rows - 0.42 * HEIGHT) / FOCAL_LENGTH, 1 + 0 * rows], -1)
    return trace(camera, rays)


def time_lapse() -> NDArray[np.uint16]:
    """Return nine frames of photon counts, in which the scene drifts by a pixel a frame."""
    light = 30 * (data.chelsea()[..., 1] / 255) ** 2
    frames = [light[60:188, 110 + drift : 270 + drift] for drift in range(9)]
    return np.random.default_rng(0).poisson(frames).astype(np.uint16)


def ball_mask() -> NDArray[np.bool_]:
    """The red ball of the left view, with a margin, as one would paint over it."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    return np.hypot(rows - 256, columns - 139) < 82


def main() -> None:
    Image.fromarray(ball_mask()).save(HERE / "masks/ball.png")
    as_imagej = {"imagej": True, "metadata": {"axes": "TYX"}, "compression": "zlib"}
    tifffile.imwrite(HERE / "stacks/time-lapse.tif", time_lapse(), **as_imagej)
    noisy = data.chelsea() + np.random.default_rng(0).normal(0, 25, data.chelsea().shape)
    for folder in (HERE, PLAYGROUND):
        Image.fromarray(noisy.round().clip(0, 255).astype(np.uint8)).save(folder / "noisy-cat.png")
    blurred = gaussian_filter(1.0 * data.chelsea()[40:280, 80:400], (1.6, 1.6, 0))
    for folder in (HERE, PLAYGROUND):
        Image.fromarray(np.uint8(blurred.round())).save(folder / "blurred-cat.png")
    Image.fromarray(data.coffee()).save(PLAYGROUND / "coffee.jpg", quality=88)
    for name, camera in (("left.jpg", 0), ("right.jpg", BASELINE)):
        view = Image.fromarray(render(camera))
        for folder in (HERE, PLAYGROUND):
            view.save(folder / name, quality=88)


if __name__ == "__main__":
    main()
