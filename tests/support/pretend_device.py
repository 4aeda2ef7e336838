"""A stand-in for an accelerator, which counts the copies to and from it. Its tensors keep their data on the CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")  # Autograd accepts no other such device in every build.


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, local):
        return cls._make_wrapper_subclass(cls, local.shape, local.stride(), dtype=local.dtype, device=DEVICE)

    def __init__(self, local):
        self.local = local

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        raise RuntimeError("a Remote tensor works only inside Transfers")

    def numpy(self, *, force=False):
        """Behaves as on a real device. Without this method, torch would refuse to convert any subclass."""
        if not force:
            raise TypeError("cannot convert a tensor on another device to NumPy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.numpy(force=True).tolist()


class Transfers(TorchDispatchMode):
    """`log` has the direction and shape of each copy. Reading one number counts as a copy.

    Without `float64`, the device refuses that dtype as Apple's do.
    """

    def __init__(self, float64=True):
        super().__init__()
        self.log, self.float64 = [], float64

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        local = [tensor for tensor in tensors if not isinstance(tensor, Remote) and tensor.ndim]
        was_remote = any(isinstance(tensor, Remote) for tensor in tensors)
        is_remote = was_remote if kwargs.get("device") is None else kwargs["device"] == DEVICE
        if operator is torch.ops.aten._to_copy.default and was_remote != is_remote:
            self.log.append(("up" if is_remote else "down", tuple(args[0].shape)))
        elif operator is torch.ops.aten._local_scalar_dense.default and was_remote:
            self.log.append(("down", ()))
        elif was_remote and local:
            if "index" not in operator.__name__:
                raise RuntimeError(f"{operator} got tensors on two devices")
            self.log += [("up", tuple(index.shape)) for index in local]
        if "device" in kwargs:
            kwargs["device"] = torch.device("cpu")
        args, kwargs = tree_map_only(Remote, lambda tensor: tensor.local, (args, kwargs))
        result = operator(*args, **kwargs)
        if is_remote and not self.float64 and torch.float64 in [getattr(x, "dtype", None) for x in tree_leaves(result)]:
            raise TypeError(f"{operator} asked for float64, which this device lacks")
        return tree_map_only(torch.Tensor, Remote, result) if is_remote else result
