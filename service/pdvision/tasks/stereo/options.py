"""The options of `stereo`."""

from typing import Annotated, Literal

from pydantic import Field

from pdvision.pipeline.options import COMMAS, NUMBER, LearnedOptions, Options, Positive

USUAL_MOST = 127  # The greatest disparity, unless the request gives or finds another.
Disparity = Annotated[int, Field(ge=-(10**6), le=10**6), NUMBER]


class _MatchingOptions(Options):
    min_disparity: Disparity = Field(
        0,
        description="The least disparity to try. It may be negative. With max_disparity=auto, 0 lets it be found.",
    )
    max_disparity: Disparity | Literal["auto"] = Field(
        USUAL_MOST, description="The greatest disparity to try. auto finds both ends."
    )
    method: Literal["auto", "crf", "solver", "network"] = Field(
        "auto",
        description="The learned CRF, the NCC energy with its bound, or the 3D network. auto is the CRF, but with a "
        "tolerance and no model it is the NCC energy.",
    )
    quality: Literal["best", "fast"] = Field("best", description="fast works at half the size.")
    weight: Annotated[float, Field(ge=0, le=1e6), NUMBER] = Field(1.0, description="A factor on the smoothness.")
    focal_length: Positive | None = Field(None, description="In pixels, for depth.")
    baseline: Positive | None = Field(None, description="The distance between the cameras, in depth's unit.")
    disparity_offset: Annotated[float, NUMBER] = Field(0.0, description="Added to the disparity, for depth.")
    min_confidence: Annotated[float, Field(ge=0, le=1), NUMBER] = Field(
        0.0,
        description="Below it, depth is NaN and there is no point. Without a calibration or a baseline, the disparity "
        "is NaN there.",
    )
    layout: Literal["separate", "side-by-side"] = Field(
        "separate", description="With side-by-side, left holds both views."
    )
    views: Literal["auto", "raw", "rectified"] = Field(
        "auto", description="Whether the frames still need the calibration's rectification. auto tells from their rows."
    )
    cameras: Annotated[tuple[str | int, ...], Field(min_length=2, max_length=2), COMMAS] | None = Field(
        None, description="For a calibration of more than two cameras: the left frame's and the right's, as cam2,cam3."
    )


class StereoOptions(LearnedOptions, _MatchingOptions):
    pass
