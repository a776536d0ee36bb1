"""Tensors whose values are not simply in their memory, each made from a plain one."""

import warnings

import pytest

torch = pytest.importorskip("torch")


def _resized(x, size):
    x = x.clone()[1:]
    x.untyped_storage().resize_(size)
    return x


def _fake(x):
    return torch._subclasses.FakeTensorMode().from_tensor(x)


def _wrapper(x):
    from torch.distributed._functional_collectives import AsyncCollectiveTensor

    return AsyncCollectiveTensor(x)


_MAKERS = {
    "negative": (torch._neg_view, "resolve_neg"),
    "freed": (lambda x: _resized(x, 0), "has no memory"),
    "shrunk": (lambda x: _resized(x, x.nbytes - 4), "has no memory"),
    "meta": (lambda x: x.to("meta")[1:], "has no memory"),
    "zero": (lambda x: torch._efficientzerotensor(x.shape, device=x.device), "has no memory"),
    "fake": (_fake, "is a FakeTensor"),
    "subclass": (_wrapper, "is a AsyncCollectiveTensor"),
    "functional": (torch._to_functional_tensor, "has no memory"),
    "sparse": (lambda x: x.to_sparse(), "is sparse_coo"),
    "compressed": (lambda x: x.to_sparse_csr(), "is sparse_csr"),
    "nested": (lambda x: torch.nested.nested_tensor(list(x)), "is nested"),
    "jagged": (lambda x: torch.nested.nested_tensor(list(x), layout=torch.jagged), "NestedTensor"),
}
KINDS = list(_MAKERS)


def odd_tensor(kind, x):
    """The tensor, and a pattern for its refusal."""
    make, message = _MAKERS[kind]
    with warnings.catch_warnings(action="ignore"):
        return make(x), message
