"""Compiling a function for the default device, and comparing it with eager PyTorch."""

import torch
from torch.utils._pytree import tree_leaves

from fusec.pipeline import Options, compile_source
from fusec.read import read_source
from fusec.torch.backend import compile_graph


def compiled(function, dynamic=False, **options):
    device = "sim" if torch.get_default_device().type == "cpu" else "cuda"
    options = {"device": device, "strict": True, **options}
    return torch.compile(
        function, backend=compile_graph, fullgraph=True, dynamic=dynamic, options=options
    )


def twin(x):
    """With the same strides and offset, in memory of its own."""
    if not torch.is_tensor(x):
        return x
    copy = x.new_empty(0).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
    return copy.requires_grad_(x.requires_grad)


def outcome(function, arguments):
    arguments = [twin(x) for x in arguments]
    results = [x for x in tree_leaves(function(*arguments)) if x is not None]
    tensors = [x for x in arguments if torch.is_tensor(x)]
    roots, leaves = ([x for x in each if x.requires_grad] for each in (results, tensors))
    weights = [torch.arange(x.numel()).view(x.shape).cos().to(x.dtype) for x in roots]
    gradients = torch.autograd.grad(roots, leaves, weights) if roots else ()
    return results, gradients, tensors


def assert_as_eager(function, *arguments, fast=None, exact=False, **options):
    """Results, their strides, gradients, and what becomes of the arguments."""
    got = outcome(fast or compiled(function, **options), arguments)
    wanted = outcome(function, arguments)
    tolerance = {"rtol": 0, "atol": 0} if exact else {}
    if not exact and all(x.itemsize > 2 for x in tree_leaves(wanted) if x.is_floating_point()):
        tolerance = {"rtol": 1e-4, "atol": 1e-4}
    torch.testing.assert_close(got, wanted, equal_nan=True, **tolerance)
    for ours, theirs in zip(got[0], wanted[0], strict=True):
        rows = zip(ours.shape, ours.stride(), theirs.stride(), strict=True)
        assert all(size == 1 or a == b for size, a, b in rows), (ours.stride(), theirs.stride())


def regions(folder, role=""):
    """The dumped regions, read back as the commands would, in the order they were compiled."""
    paths = sorted(folder.glob(f"{role}*.fir"))
    return [read_source(path.read_text(), str(path)) for path in paths]


def program_of(source):
    return compile_source(source, Options()).program


def left_to_pytorch(folder):
    return "".join(path.read_text() for path in sorted(folder.glob("*.txt")))
