"""A GPU for machines that have none: tensors that hold values on the CPU, under CUDA's rules.

They claim to be on CUDA, and refuse to mix with CPU tensors, to become NumPy arrays, to draw from a
CPU generator, and to do what torch lists as not repeatable on CUDA. Its graphs record operations
and replay them on the same buffers. It shows nothing of CUDA's own kernels, or of speed.
"""

import warnings
from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

CUDA, CPU = torch.device("cuda:0"), torch.device("cpu")
NOT_REPEATABLE = {
    "scatter_add",
    "index_add",
    "scatter_reduce",
    "put",
    "cumsum",
    "bincount",
    "histc",
}
# CUDA takes these operations' sources or indices from the host too.
ACROSS_DEVICES = {"copy", "index", "index_put"}
WAITING = {"_local_scalar_dense", "item", "is_nonzero", "nonzero", "linalg_eigh"}


def is_cuda(device):
    return device is not None and torch.device(device).type == "cuda"


class Host:
    """Warns, as torch can, when the host waits for the GPU."""

    debug_mode, capturing = "default", False

    @classmethod
    def wait(cls):
        assert not cls.capturing, "a capture was broken"
        if cls.debug_mode == "warn":
            warnings.warn("called a synchronizing CUDA operation", stacklevel=1)


def tensors_in(*values):
    found = filter(torch.is_tensor, tree_leaves(values))
    return [getattr(tensor, "held", tensor) for tensor in found]


class Graph(TorchDispatchMode):
    """As a CUDA graph, it freezes operations, scalars and addresses, and a capture does no work."""

    def __init__(self):
        super().__init__()
        self.operations, self._generators, self._before = [], [], []

    def register_generator_state(self, generator):
        self._generators.append((generator, generator.get_state()))

    def pool(self):
        return None

    def capture_begin(self, pool=None, capture_error_mode=None):
        Host.capturing = True
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        Host.capturing = False
        for storage, values in reversed(self._before):
            storage.copy_(values)
        for generator, state in self._generators:
            generator.set_state(state)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, storages = kwargs or {}, [t.untyped_storage() for t in tensors_in(args, kwargs)]
        if torch.Tag.nondeterministic_seeded in func.tags:
            known = [generator._cdata for generator, _ in self._generators]
            assert any(getattr(v, "_cdata", 0) in known for v in (*args, *kwargs.values())), func
        if func._schema.is_mutable:
            self._before += [(storage, storage.clone()) for storage in storages]
        result, old = func(*args, **kwargs), {storage.data_ptr() for storage in storages}
        new = [t for t in tensors_in(result) if t.untyped_storage().data_ptr() not in old]
        if func._schema.is_mutable or (new and "empty" not in func.__name__):
            plain = tree_map_only(CudaTensor, lambda t: t.held, (args, kwargs))
            self.operations.append((func, *plain, new))
        return result

    def replay(self):
        with torch._C.DisableTorchFunction(), torch.inference_mode():
            for func, args, kwargs, places in self.operations:
                for place, value in zip(places, tensors_in(func(*args, **kwargs)), strict=False):
                    place.copy_(value)


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.on_cuda = is_cuda(device)
        return generator

    def __init__(self, device="cpu"):
        pass


class CudaTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device, is_cuda, is_cpu = CUDA, True, False
    n_operations = 0

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        # A view of an ordinary tensor is ordinary too, even in inference mode.
        with torch.inference_mode(values.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, **layout)
        tensor.held = values
        return tensor

    def __repr__(self):
        return f"CudaTensor({self.held})"

    def tolist(self):
        Host.wait()
        return self.held.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        return self.held.numpy(force=True).copy()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__.rstrip("_")
        leaves = tree_leaves((args, kwargs))
        on_host = [v for v in leaves if torch.is_tensor(v) and not isinstance(v, cls) and v.ndim]
        if on_host and not (name == "copy" or (name in ACROSS_DEVICES and type(args[0]) is cls)):
            raise RuntimeError(f"{func} mixes devices")
        if name in NOT_REPEATABLE and args[0].is_floating_point():
            raise RuntimeError(f"{func} is not repeatable")
        if on_host or name in WAITING:
            Host.wait()
        cls.n_operations += 1
        plain_args, plain_kwargs = tree_map_only(cls, lambda t: t.held, (args, kwargs))
        result = func(*plain_args, **plain_kwargs)
        if func._schema.is_mutable:
            return kwargs.get("out", kwargs.get("grad_input", args[0]))
        return tree_map_only(torch.Tensor, cls, result)


class _Move(torch.autograd.Function):
    @staticmethod
    def forward(tensor, to_cuda):
        Host.wait()
        return CudaTensor(tensor.detach().clone()) if to_cuda else tensor.held.clone()

    @staticmethod
    def setup_context(context, inputs, output):
        context.to_cuda = inputs[1]

    @staticmethod
    def backward(context, gradient):
        return _Move.apply(gradient, not context.to_cuda), None


def _placed(tensor, on_cuda):
    return tensor if isinstance(tensor, CudaTensor) == on_cuda else _Move.apply(tensor, on_cuda)


def _to(tensor, *args, copy=False, **kwargs):
    device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
    device = args[0].device if args and torch.is_tensor(args[0]) else device or tensor.device
    return _placed(tensor.to(dtype=dtype or tensor.dtype, copy=copy), is_cuda(device))


class _Placement(TorchFunctionMode):
    """Takes over the calls that name a device, which a build without CUDA would refuse."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if (generator := kwargs.get("generator")) is not None:
            on_cuda = is_cuda(kwargs.get("device")) or isinstance(args[0], CudaTensor)
            if getattr(generator, "on_cuda", False) != on_cuda:
                raise RuntimeError(f"{func} got another device's generator")
        if func is torch.Tensor.to:
            return _to(*args, **kwargs)
        if func is torch.Tensor.cpu:
            return _placed(args[0], False)
        if func is torch.Tensor.new_tensor and isinstance(args[0], CudaTensor):
            Host.wait()
            return CudaTensor(args[0].held.new_tensor(*args[1:], **kwargs))
        if is_cuda(kwargs.get("device")):
            made = func(*args, **kwargs | {"device": CPU})
            copied = func in (torch.tensor, torch.as_tensor, torch.asarray)
            return _placed(made, True) if copied else CudaTensor(made)
        return func(*args, **kwargs)


@contextmanager
def fake_cuda():
    """Let `device="cuda"` work, in the calling thread."""
    with (
        mock.patch.multiple(
            "torch.cuda",
            is_available=lambda: True,
            device_count=lambda: 1,
            device=nullcontext,
            Stream=lambda _: None,
            stream=nullcontext,
            CUDAGraph=Graph,
            get_sync_debug_mode=lambda: Host.debug_mode,
            set_sync_debug_mode=lambda mode: setattr(Host, "debug_mode", mode),
        ),
        mock.patch("torch.Generator", Generator),
        _Placement(),
    ):
        yield
