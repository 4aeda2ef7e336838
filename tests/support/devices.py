"""Runs a function on a device, and compares its results and gradients with those of the CPU's compiled kernels.

There are two stand-ins for an accelerator. On "cpu", the mappings take the route that other devices do. On "pretend",
mixing a tensor with one on the host is an error, as it is on a GPU.
"""

import copy
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import pytest
import torch
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

from sparsemap._backends import torch_rows
from support.layers import weighted_sum
from support.pretend_device import DEVICE, Transfers

STAND_INS = [("pretend", "plain"), ("cpu", "bfloat16")]


class Device(NamedTuple):
    name: str
    autocast: torch.dtype | None = None

    @property
    def place(self):
        return DEVICE if self.name == "pretend" else torch.device(self.name)

    @contextmanager
    def in_use(self):
        """Gives the list of copies that the pretend device makes."""
        with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
            if self.name == "cpu":
                patch.setattr(torch_rows, "on_host", lambda tensor: False)
            yield stack.enter_context(Transfers()).log if self.name == "pretend" else []

    def autocasting(self):
        kind = "cpu" if self.name == "pretend" else self.place.type
        return torch.autocast(kind, self.autocast, enabled=self.autocast is not None)

    @contextmanager
    def never_waiting(self, copies):
        copies.clear()
        with ExitStack() as stack:
            if self.place.type == "cuda":
                torch.cuda.set_sync_debug_mode("error")
                stack.callback(torch.cuda.set_sync_debug_mode, "default")
            yield
        assert not copies

    def take(self, value):
        """A copy on the device, of a tensor or a module."""
        if isinstance(value, torch.nn.Module):
            return copy.deepcopy(value).to(self.place)
        return value.to(self.place).detach().requires_grad_(value.is_floating_point() and value.requires_grad)

    def both_passes(self, function, inputs):
        """The function's results, and then the gradients of its inputs and of their parameters."""
        with self.autocasting():
            results = tree_leaves(function(*inputs))
        leaves = [x for given in inputs for x in (given.parameters() if hasattr(given, "parameters") else [given])]
        leaves = [leaf for leaf in leaves if leaf.requires_grad]
        terms = [weighted_sum(result) for result in results if getattr(result, "requires_grad", False)]
        return [*results, *(torch.autograd.grad(sum(terms), leaves, materialize_grads=True) if terms else ())]

    def check(self, function, *inputs, tolerance=1e-5, may_wait=True):
        """Results must also have the CPU's dtypes, unless a tolerance for half precision is given."""
        expected = Device("cpu").both_passes(function, inputs)
        with self.in_use() as copies:
            moved = [self.take(value) for value in inputs]
            with ExitStack() if may_wait else self.never_waiting(copies):
                found = self.both_passes(function, moved)
            assert {x.device.type for x in found if torch.is_tensor(x)} <= {self.place.type}
            found = [x.detach().cpu() if torch.is_tensor(x) else x for x in found]
        assert expected
        for result, exact in zip(found, expected, strict=True):
            scale = exact.detach().double().nan_to_num(0, 0, 0).abs().max().item() if torch.is_tensor(exact) else 1
            atol, same_dtype = tolerance * max(scale, 1), tolerance < 1e-3
            assert_close(result, exact, rtol=0, atol=atol, equal_nan=True, check_dtype=same_dtype)
