"""Several processes share the filling of a cold cache."""

import os
import time
from functools import partial

from pdvision.solvers.compiling import share_out


def sign(path):
    with path.open("a") as file:
        print(os.getpid(), file=file)
    time.sleep(0.02)
    return lambda: "which no process can send to another"


def test_each_step_runs_once_and_a_helpers_error_stops_no_other(tmp_path):
    paths = [tmp_path / str(number) for number in range(8)]
    share_out([partial(int, "no number"), *(partial(sign, path) for path in paths)], processes=2)
    signatures = [path.read_text().split() for path in paths]
    assert [len(each) for each in signatures] == [1] * 8
    assert len({each[0] for each in signatures}) == 2
