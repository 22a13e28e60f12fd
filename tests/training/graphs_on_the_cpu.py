"""Stand-ins for a GPU's part in a training step: a count of the reads from the device, and CUDA graphs."""

import contextlib
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# On a GPU these wait for the device: to hand over a value, to learn a shape, or to check for errors.
_WAITING = {"_local_scalar_dense", "is_nonzero", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
_WAITING |= {"_linalg_eigh", "_linalg_check_errors", "repeat_interleave"}
_DOWNLOADS = {"cpu", "numpy", "tolist", "__array__"}


class _Operators(TorchDispatchMode):
    def __init__(self, observe):
        super().__init__()
        self.observe = observe

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.observe(operator, args, kwargs or {}, result)
        return result


class _Methods(TorchFunctionMode):
    def __init__(self, reads):
        super().__init__()
        self.reads = reads

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in _DOWNLOADS:
            self.reads.append(function.__name__)
        return function(*args, **(kwargs or {}))


@contextlib.contextmanager
def counted_reads():
    """Yield a list that gets the name of each call that would read from a GPU."""
    reads = []

    def observe(operator, args, kwargs, result):
        name = operator.overloadpacket.__name__
        takes_a_mask = name.startswith("index") and any(
            getattr(index, "dtype", None) == torch.bool for index in tree_leaves(args[1])
        )
        if name in _WAITING or takes_a_mask:
            reads.append(name)

    with _Operators(observe), _Methods(reads):
        yield reads


class RecordedGraph:
    """Like a CUDA graph, it repeats the same operators with the same numbers on the same memory, and no Python."""

    replays = 0

    def __init__(self):
        self.calls = []
        self.has_just_run = True  # Unlike a real capture, recording runs the step.

    @torch.no_grad()
    def replay(self):
        if self.has_just_run:
            self.has_just_run = False
            return
        RecordedGraph.replays += 1
        for operator, args, kwargs, result in self.calls:
            if not operator.is_view:
                for place, values in zip(tree_leaves(result), tree_leaves(operator(*args, **kwargs)), strict=True):
                    if isinstance(place, torch.Tensor) and place is not values:
                        place.data.copy_(values)


def pretend_cuda(monkeypatch):
    """Make the streams and graphs of `torch.cuda` work on the CPU."""
    monkeypatch.setattr(RecordedGraph, "replays", 0)
    for name in ("Stream", "stream", "current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, mock.create_autospec(getattr(torch.cuda, name)))
    torch.cuda.stream.side_effect = lambda _: contextlib.nullcontext()
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(
        torch.cuda, "graph", lambda graph, pool, stream: _Operators(lambda *call: graph.calls.append(call))
    )
