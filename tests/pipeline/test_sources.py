"""What Python callers pass as inputs."""

import numpy as np
import pytest
import torch

from pdvision.limits import Limits
from pdvision.pipeline.sources import read_source
from support import refusal

VALUES = [[0.0, 0.25], [0.5, 2.0]]


def read(source, kind="stack"):
    return read_source(source, "image", kind, Limits())


@pytest.mark.parametrize(
    "source",
    [
        torch.tensor(VALUES, requires_grad=True) * 1,
        torch.tensor(VALUES, dtype=torch.bfloat16),
        torch.tensor(VALUES).to(torch.float8_e4m3fn),
        torch.tensor(VALUES).to_sparse(),
        list(torch.tensor(VALUES, requires_grad=True)),
    ],
)
def test_any_tensor_gives_its_values(source):
    assert read(source).values.tolist() == VALUES


def test_a_tensor_keeps_a_type_that_numpy_has():
    for name in ("uint8", "float16", "float64"):
        assert read(torch.ones(2, 2, dtype=getattr(torch, name))).values.dtype == name


def test_a_tensor_without_values_is_refused():
    assert refusal(read, torch.ones(2, 2, device="meta")).code == "unsupported_type"


def test_masked_values_are_missing():
    heights = np.ma.masked_equal([[1, 2], [-9999, 4]], -9999)
    assert read(heights).known.tolist() == [[True, True], [False, True]]
    assert np.isnan(read(heights / 2).values).tolist() == [[False, False], [True, False]]
