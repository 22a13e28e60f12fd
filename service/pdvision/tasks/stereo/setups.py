"""The ways in which two frames may belong to a rig: raw or rectified already, and each from either camera."""

import dataclasses
from dataclasses import dataclass
from typing import Literal

from pdvision.errors import InputError
from pdvision.formats.calibrations import Rectification, Rig, Space, invalid_calibration
from pdvision.tasks.stereo.geometry import Geometry, Turn
from pdvision.tasks.stereo.rectification import Warp, computed_rectification, parallel_projections, rescaled
from pdvision.tasks.stereo.sizes import have_one_shape, likely_space, mismatch, resized, size_warning
from pdvision.tasks.stereo.views import View

Views = Literal["auto", "raw", "rectified"]
Order = tuple[int, int]  # which of the rig's cameras took the left frame, and which the right one
_LONGEST_SIDE = 32_766  # That OpenCV remaps.
_SWAPPED = (
    "The views look swapped: left is the right camera's frame. They were matched as such, and the outputs refer to "
    "the frame that was sent as left."
)
_OTHER_ORDER = "The views look swapped against the order of cameras, and were matched in the other order."
_TAKEN_AS_RECTIFIED = (
    "The frames look rectified already, so they were not rectified again. Confirm it: views=rectified."
)


@dataclass(frozen=True)
class Setup:
    """One way to take two frames: how they become rectified views of this `space`, and those views' geometry."""

    space: Space
    geometry: Geometry | None = None
    warps: tuple[Warp, ...] = ()  # Frames that come rectified need none.
    unit: str | None = None
    warnings: tuple[str, ...] = ()
    is_swapped: bool = False  # The frames come from the cameras in the order that the request makes less likely.
    is_resized: bool = False

    @property
    def turn(self) -> Turn:
        return self.geometry.turn if self.geometry else Turn()

    def rectified(self, left: View, right: View) -> tuple[View, View]:
        """Return the frames' rectified views, upright."""
        if not self.warps:
            return left, right
        return self.warps[0].apply(left), self.warps[1].apply(right)

    def warned(self, warning: str | None) -> "Setup":
        """Return the setup with one more warning, if there is one."""
        return dataclasses.replace(self, warnings=(*self.warnings, warning)) if warning else self


@dataclass(frozen=True)
class _Pairing:
    """A rig and the sizes of two frames, of which the left one comes from the camera `order[0]`."""

    rig: Rig
    frames: tuple[Space, Space]
    order: Order

    def _setup(self, rectification: Rectification, space: Space, stated: Space | None, assumed: Space) -> Setup:
        """Return the setup of rectified views. `stated` is the size that the file gives for frames like these."""
        rig = self.rig
        geometry = Geometry.of_projections(*(rectification.projections[index] for index in self.order))
        setup = Setup(space, geometry, unit=rig.unit, warnings=rig.warnings, is_resized=assumed != self.frames[0])
        matrix = rig.cameras[self.order[0]].matrix if rig.cameras else rectification.projections[self.order[0]]
        return setup.warned(size_warning(stated, assumed, self.frames[0], matrix))

    def _calibrated_space(self, side: int) -> Space:
        """Return the size for which the camera of the left frame (0) or of the right one (1) was calibrated."""
        return self.rig.cameras[self.order[side]].space or likely_space(self.rig.cameras[0].matrix, self.frames[0])

    def _rectification(self, space: Space) -> Rectification:
        """Return the file's rectification, or else OpenCV's, for rectified views of this size."""
        rig = self.rig
        calibrated = self._calibrated_space(0) if rig.cameras else space
        if rig.rectification:
            return rescaled(rig.rectification, rig.rectification.space or calibrated, space)
        assert rig.pose is not None
        cameras = tuple(camera._replace(space=camera.space or calibrated) for camera in rig.cameras)
        return computed_rectification(cameras, rig.pose, space)

    def as_raw(self) -> Setup | None:
        """Return the setup that rectifies the frames, or None if they do not have the cameras' shapes."""
        calibrated = self._calibrated_space(0), self._calibrated_space(1)
        if not all(map(have_one_shape, calibrated, self.frames)):
            return None
        own = self.rig.rectification
        full_size = (own and own.space) or calibrated[0]
        if max(full_size) > 2 * max(calibrated[0]):
            raise invalid_calibration("Its rectified views are more than twice as large as its frames.")
        sides = zip(full_size, self.frames[0], calibrated[0], strict=True)
        space = tuple(max(round(side * new / old), 1) for side, new, old in sides)
        if max(*space, *self.frames[0], *self.frames[1]) > _LONGEST_SIDE:
            raise invalid_calibration(f"Views with a side past {_LONGEST_SIDE:,} pixels cannot be rectified.")
        rectification = self._rectification(space)
        warps = []
        for index, old, new in zip(self.order, calibrated, self.frames, strict=True):
            camera = resized(self.rig.cameras[index]._replace(space=old), new)
            warps.append(Warp(camera, rectification.rotations[index], rectification.projections[index], space))
        setup = self._setup(rectification, space, self.rig.cameras[self.order[0]].space, calibrated[0])
        return dataclasses.replace(setup, warps=tuple(warps))

    def as_rectified(self) -> Setup | None:
        """Return the setup that takes the frames as they are, or None if they have not the rectified views' shape."""
        rig, space = self.rig, self.frames[0]
        stated = rig.rectification.space if rig.rectification else rig.cameras[self.order[0]].space
        assumed = stated or (self._calibrated_space(0) if rig.cameras else space)
        if self.frames[1] != space or not have_one_shape(assumed, space):
            return None
        setup = self._setup(self._rectification(space), space, stated, assumed)
        if rig.rectification or not setup.geometry:
            return setup
        return setup.warned(
            "The calibration does not say how the frames were rectified. The depth assumes OpenCV's stereoRectify "
            f"with an alpha of 0, whose focal length is {setup.geometry.focal_length:.1f} pixels. If yours is another, "
            f"leave the calibration out, and give focal_length and a baseline of {setup.geometry.baseline:.5g}."
        )


def _with_parallel_cameras_as_views(rig: Rig) -> Rig:
    """Return a rig whose frames need no rectifying as one of rectified views, so that they stay untouched."""
    projections = None if rig.pose is None else parallel_projections(rig.cameras, rig.pose)
    if not projections:
        return rig
    return dataclasses.replace(
        Rig.of_rectified_views(projections, rig.cameras[0].space, rig.unit), warnings=rig.warnings
    )


def _in_order(pairing: _Pairing, views: Views) -> list[Setup]:
    """Return the setups of one order of the cameras, raw first."""
    if views == "rectified" or not pairing.rig.cameras:
        found = [pairing.as_rectified()]
    elif views == "raw":
        found = [pairing.as_raw()]
    else:
        raw, rectified = pairing.as_raw(), pairing.as_rectified()
        is_a_guess = raw and rectified and raw.is_resized == rectified.is_resized
        found = [raw, rectified and rectified.warned(_TAKEN_AS_RECTIFIED if is_a_guess else None)]
    return [setup for setup in found if setup]


def _ranked(setup: Setup, order: Order, is_ordered: bool) -> Setup:
    """Mark a setup whose order of the cameras is not the expected one.

    The left frame is expected from the camera that was named first, or else the left one, or else the file's first.
    """
    if is_ordered or setup.turn.transposed:
        is_swapped = order != (0, 1)
        warning = _OTHER_ORDER if is_ordered else None
    else:
        is_swapped = setup.turn.mirrored
        warning = _SWAPPED
    return dataclasses.replace(setup, is_swapped=True).warned(warning) if is_swapped else setup


def possible_setups(rig: Rig, frames: tuple[Space, Space], views: Views, is_ordered: bool) -> list[Setup]:
    """Return the setups that frames of these sizes allow, the likeliest first. All give views of one size.

    `is_ordered` says that the request named the cameras, the left frame's first.
    """
    if views == "raw" and not rig.cameras:
        detail = "The calibration describes only rectified views. Give the one that has the lenses' distortion."
        raise InputError("conflicting_options", detail, "views")
    rig = _with_parallel_cameras_as_views(rig)
    setups = []
    for order in ((0, 1), (1, 0)):
        setups += [_ranked(setup, order, is_ordered) for setup in _in_order(_Pairing(rig, frames, order), views)]
    if not setups:
        stated = [camera.space for camera in rig.cameras if views != "rectified" or not rig.rectification]
        stated += [rig.rectification.space] if rig.rectification and views != "raw" else []
        raise mismatch([space for space in stated if space], frames)
    setups.sort(key=lambda setup: (setup.is_resized, setup.is_swapped))
    likeliest = setups[0]
    return [setup for setup in setups if (setup.space, setup.is_resized) == (likeliest.space, likeliest.is_resized)]
