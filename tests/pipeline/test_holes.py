"""What a missing pixel means in each kind of input."""

import io

import numpy as np
import pytest
import tifffile

import pdvision
from contracts.cases import photo, prepared
from pdvision.formats import encode
from support import saved


def test_a_guide_shows_no_edge_where_it_is_missing(random):
    image, guide = random.random((4, 8)), np.tile([0.0, 0, 0, 0, 1, 1, 1, 1], (4, 1))
    options = {"weight": 0.3, "tolerance": 1e-6}
    unguided = pdvision.rof(image, **options).image
    assert pdvision.wrof(image, guide=guide, **options).image != pytest.approx(unguided, abs=1e-3)
    guide[:, 3:5] = np.nan
    assert pdvision.wrof(image, guide=guide, **options).image == pytest.approx(unguided, abs=1e-4)


def test_a_graphs_guide_shows_no_edge_at_a_missing_node():
    costs = [[0, 0, 0.2, 0.2], [1, 1, 0, 0]]
    assert pdvision.graph_cut(costs, guide=[0, 0, 1, 1]).labels.tolist() == [0, 0, 1, 1]
    assert pdvision.graph_cut(costs, guide=[0, np.nan, 1, 1]).labels.tolist() == [0, 0, 0, 0]


def test_hidden_probabilities_prefer_no_label():
    shown = np.pad(np.zeros((4, 4), bool), 3, constant_values=True)
    for outside, under in ((230, 0), (25, 255)):
        picture = np.uint8(np.dstack([np.where(shown, outside, under), 255 * shown]))
        assert (pdvision.mrf(probabilities=saved(picture), weight=0.1).labels == (outside > 127)).all()


def test_stereo_trusts_no_pixel_that_is_missing_or_matches_a_missing_one():
    left = photo() / 255
    right = np.roll(left, -3, 1)
    left[5:15, 20:30] = right[30:40, 20:30] = np.nan
    result = pdvision.stereo(left, right, max_disparity=7, focal_length=50, baseline=0.1)
    assert np.median(result.disparity) == pytest.approx(3, abs=0.2)
    assert np.median(result.confidence) > 0.5
    assert np.isnan(result.depth[5:15, 20:30]).all()
    assert (result.confidence[5:15, 20:30] == 0).all()
    assert (result.confidence[30:40, 27:30] == 0).all()
    assert result.occluded[30:40, 27:30].all()


def test_a_files_mask_keeps_only_the_holes_that_were_not_filled():
    holes = np.eye(6, 8, dtype=bool)
    values = np.ma.masked_array(np.full((6, 8), 7, np.int16), holes)
    top = np.indices(holes.shape)[0] < 3
    raster = prepared("inpaint", {"image": values, "mask": holes & top}).run().outputs["image"]
    mask = tifffile.TiffFile(io.BytesIO(encode(raster, "tiff"))).pages[1].asarray()
    assert np.array_equal(mask == 0, holes & ~top)
    assert np.array_equal(values.mask, holes)
