"""Items side by side, and the option `batch`."""

import threading
import time

import numpy as np
import pytest

import pdvision
from pdvision.pipeline import executor
from pdvision.progress import silent
from support import refusal, saved, tiff


@pytest.fixture(autouse=True)
def _two_threads(monkeypatch):
    monkeypatch.setattr(executor, "THREADS", 2)


def test_items_run_side_by_side_and_come_back_in_order():
    meeting, shares = threading.Barrier(2, timeout=30), []

    def square(number, progress):
        meeting.wait()
        progress(0.5)
        return number**2

    assert executor.run_each(square, range(6), shares.append, side_by_side=True) == [0, 1, 4, 9, 16, 25]
    assert (min(shares), max(shares)) == (0, 1)


@pytest.mark.parametrize("failing", [0, 1])
def test_one_items_error_stops_the_others(failing):
    meeting, started = threading.Barrier(2, timeout=30), []

    def work(number, progress):
        started.append(number)
        meeting.wait()
        if number == failing:
            raise ZeroDivisionError
        for _ in range(3000):
            progress(0)
            time.sleep(0.01)
        started.append("never stopped")

    with pytest.raises(ZeroDivisionError):
        executor.run_each(work, range(9), silent, side_by_side=True)
    assert set(started) == {0, 1}


def test_a_picture_or_a_first_axis_of_one_serves_every_item(random):
    images, guide = random.random((3, 6, 7)), random.integers(256, size=(6, 7), dtype=np.uint8)
    alone = [pdvision.wrof(image, guide=guide) for image in images]
    for shared in (saved(guide), guide[None]):
        together = pdvision.wrof(images, guide=shared, batch=True)
        assert np.array_equal(together.image, [each.image for each in alone])
        assert together.report.energy == pytest.approx(sum(each.report.energy for each in alone))


def test_an_item_may_be_a_volume_a_stack_or_a_tiffs_page(random):
    items = random.random((2, 3, 6, 7), np.float32)
    for options in ({"volume": True}, {"axes": "TYX"}):
        expected = [pdvision.rof(item, **options).image for item in items]
        assert np.array_equal(pdvision.rof(items, batch=True, **options).image, expected)
    assert np.array_equal(pdvision.rof(items, batch=True, axes="NTYX").image, expected)
    pages = tiff(items[0], photometric="minisblack")
    assert np.array_equal(pdvision.rof(pages, batch=True).image, [pdvision.rof(page).image for page in items[0]])


def test_a_faulty_batch_is_refused_by_its_field_and_item():
    images = np.ones((3, 6, 7))
    assert refusal(pdvision.wrof, images, guide=images[:2], batch=True).field == "guide"
    assert refusal(pdvision.rof, saved(np.zeros((6, 7), np.uint8)), batch=True).field == "image"
    assert refusal(pdvision.rof, images, axes="YNX", batch=True).field == "axes"
    assert refusal(pdvision.mrf, np.ones((10_001, 2, 2)), batch=True).code == "too_large"
    costs = np.ones((3, 2, 6, 7))
    costs[2, 0, 0, 0] = np.nan
    assert refusal(pdvision.graph_cut, costs, batch=True).detail.startswith("Item 2: ")
