"""An item of a batch gets the result that it would get alone."""

import io

import numpy as np
import pytest
import tifffile

from contracts.cases import ALL, outputs, photo, prepared, request
from pdvision.formats import encode
from pdvision.pipeline import executor


@pytest.mark.parametrize("case", ALL)
def test_an_item_of_a_batch_equals_its_solo_result(case, monkeypatch):
    monkeypatch.setattr(executor, "THREADS", 2)
    items = [request(case, photo(seed)) for seed in range(3)]
    arrays = [name for name, value in items[0].items() if isinstance(value, np.ndarray)]
    job = prepared(
        case, items[0] | {name: np.stack([item[name] for item in items]) for name in arrays} | {"batch": True}
    )
    together = job.run().outputs
    for number, item in enumerate(items):
        for name, alone in outputs(case, item).items():
            found = together[name].values[number]
            np.testing.assert_allclose(found[: len(alone)].astype(float), alone, atol=1e-5, err_msg=name)
            assert not (found[len(alone) :] >= 0).any()  # Lists are padded with NaN or -1.
    for raster in together.values():
        if raster.pages:
            assert tifffile.TiffFile(io.BytesIO(encode(raster, "tiff"))).asarray().size == raster.with_alpha().size
