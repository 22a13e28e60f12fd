"""Which two of a calibration's cameras took the frames."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pdvision.errors import InputError
from pdvision.formats.calibrations.entries import invalid_calibration
from pdvision.formats.calibrations.rig import Space

_NUMBERED = re.compile(r"(?:cam|p|image_)?(\d{1,3})")  # 2, cam2, and KITTI's P2 and image_02
_MOST_NAMED = 16  # cameras in one message


class Wanted(NamedTuple):
    """What a request tells the reader of a file that holds more than one pair of cameras, or more than one size."""

    space: Space  # of the left frame
    colour: bool = False
    cameras: tuple[str | int, ...] | None = None  # the option of that name


class Listed(NamedTuple):
    """One of a file's cameras, as far as a choice among them needs it."""

    number: int
    alias: str = ""  # such as its ROS topic
    space: Space | None = None


def _names(cameras: Sequence[Listed]) -> str:
    return ", ".join(f"cam{camera.number}" for camera in cameras[:_MOST_NAMED])


def _number_of(wanted: str | int, cameras: Sequence[Listed]) -> int:
    name = str(wanted).strip("'\"").lower()  # A list that came as JSON text still has its quotes.
    numbered = _NUMBERED.fullmatch(name)
    for camera in cameras:
        if (numbered and int(numbered[1]) == camera.number) or (name and name == camera.alias.lower()):
            return camera.number
    raise InputError("invalid_option", f"It must name two of the calibration's cameras: {_names(cameras)}.", "cameras")


def named_pair(names: Sequence[str | int], cameras: Sequence[Listed]) -> list[int]:
    """Return the numbers of the two cameras that the option `cameras` names."""
    pair = [_number_of(name, cameras) for name in names]
    if pair[0] == pair[1]:
        raise InputError(
            "invalid_option", "It names one camera twice. Name the left frame's and the right's.", "cameras"
        )
    return pair


def chosen_pair(cameras: Sequence[Listed], wanted: Wanted) -> tuple[list[int], tuple[str, ...]]:
    """Return the numbers of the cameras that were named, or else of the first two of the frames' size.

    The warning beside them says so if two others would have fitted as well.
    """
    if len(cameras) < 2:
        raise invalid_calibration("It describes one camera. Give the other camera's file as second_calibration.")
    if wanted.cameras:
        return named_pair(wanted.cameras, cameras), ()
    fitting = [camera for camera in cameras if camera.space == wanted.space]
    candidates = fitting if len(fitting) >= 2 else cameras
    pair = [camera.number for camera in candidates[:2]]
    if len(candidates) == 2:
        return pair, ()
    warning = (
        f"Any of the calibration's cameras {_names(candidates)} may have taken the frames, and the first two were "
        f"assumed. Confirm that with cameras=cam{pair[0]},cam{pair[1]}, or name two others."
    )
    return pair, (warning,)


def refuse_a_choice(wanted: Wanted) -> None:
    """Refuse the option `cameras` for a format that always holds exactly two."""
    if wanted.cameras:
        raise InputError("conflicting_options", "This calibration holds just two cameras. Leave it out.", "cameras")
