"""A stand-in GPU: a torch device that computes on the CPU, obeys CUDA's rules for mixing devices, and counts waits.

The rules come from torch's own native_functions.yaml. Importing this registers the device for good, so tests call
`watch_steps` through `conftest.on_stand_in`, in a process of its own.
"""

import functools
import json
import re
import sys
import tempfile
from collections import Counter
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import repeats
import torch
import torchgen
from lightning.pytorch import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch._decomp import decompositions
from torch.utils import backend_registration
from torch.utils._pytree import tree_flatten, tree_map

import faultsmith
from faultsmith.training.learner import Learner


class Backend(backend_registration._DummyBackendModule):
    def manual_seed(self, seed):
        pass

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


backend_registration._setup_privateuseone_for_python_backend("standin", Backend())
torch.autograd.set_multithreading_enabled(False)
DEVICE, CPU = torch.device("standin", 0), torch.device("cpu")
FUNCTIONS = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text()
LENIENT = {
    re.match(r"[\w.]+", each)[0] for each in FUNCTIONS.split("\n- func: ")[1:] if "device_check: NoCheck" in each
}
INDEXING = {"index.Tensor", "index_put_", "index_put", "_index_put_impl_"}
FACTORIES = "empty.memory_format empty_strided arange arange.start arange.start_step logspace linspace eye eye.m"
STEPS = ["trainer.max_steps=4", "trainer.val_check_interval=4", "trainer.log_every_n_steps=4"]
events = Counter()


def note(kind):
    frame = sys._getframe()
    while frame and not frame.f_globals["__name__"].startswith("faultsmith."):
        frame = frame.f_back
    events[f"{kind} in {frame.f_globals['__name__']}:{frame.f_lineno}" if frame else kind] += 1


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        note("wait")
        return self.held.tolist()

    def __reduce_ex__(self, protocol):
        return self.held.clone().__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        return call(function, *args, **(kwargs or {}))


class Tape:
    """What a CUDA graph would record of a step: its operations, their numbers, and the memory that they read."""

    open = None

    def __init__(self, module, batch):
        self.kept, self.made = [], set()  # memory that is kept cannot be handed out again
        self.lines = [self.place(each) for each in module.buffers()]
        self.made.update(map(self.place, batch))

    def place(self, each):
        if not isinstance(each, OnDevice):
            return repr(each)
        self.kept.append(each.held)
        address = each.held.untyped_storage().data_ptr()
        return "made" if address in self.made or not address else address

    def add(self, function, given, out):
        read = [self.place(each) for each in tree_flatten(given)[0]]
        self.lines.append((function.name(), read))
        self.made.update({self.place(each) for each in tree_flatten(out)[0] if isinstance(each, OnDevice)} - set(read))


def has_kernel(function, key):
    return torch._C._dispatch_has_kernel_for_dispatch_key(function.name(), key)


def check(function, args, kwargs):
    """Refuse what CUDA would, and note what would cross between it and the host."""
    name, leaves = function.name().removeprefix("aten::"), tree_flatten((args, kwargs))[0]
    host = [each for each in leaves if isinstance(each, torch.Tensor) and not isinstance(each, OnDevice)]
    if any(isinstance(each, torch.Generator) for each in leaves):
        raise RuntimeError(f"{name}: a CPU's generator on the device")
    indexing = name in INDEXING and isinstance(args[0], OnDevice)
    if name in ("copy_", "_to_copy"):
        if host or kwargs.get("device") == CPU:
            note("upload" if (isinstance(args[0], OnDevice) if name == "copy_" else host) else "wait")
    elif indexing and all(not each.dim() or any(each is index for index in args[1]) for each in host):
        if host:
            note("upload")
    elif host and not name.startswith("_foreach"):
        written = function._schema.is_mutable and not isinstance(args[0], OnDevice)
        lenient = name in LENIENT or has_kernel(function, "CompositeExplicitAutograd")
        if written or any(each.dim() for each in host) or not lenient:
            raise RuntimeError(f"Expected all tensors to be on the same device (aten::{name})")
    masked = indexing and any(getattr(index, "dtype", None) == torch.bool for index in args[1])
    if masked or name in ("_local_scalar_dense", "nonzero", "equal", "masked_select"):
        note("wait")


def call(function, *args, **kwargs):
    if has_kernel(function, "CompositeImplicitAutograd"):
        return function._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    check(function, args, kwargs)

    def unwrap(each):
        return each.held if isinstance(each, OnDevice) else CPU if isinstance(each, torch.device) else each

    with torch.inference_mode(False), torch.no_grad():
        out = function(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))
    if function._schema.is_mutable and isinstance(out, torch.Tensor):
        first = kwargs.get("out", args[0])
        if isinstance(first, OnDevice) and (first.shape, first.stride()) != (out.shape, out.stride()):
            with torch.no_grad(), torch.utils._mode_utils.no_dispatch():  # the wrapper must change its shape too
                meta = torch._C._meta_in_tls_dispatch_include()
                torch._C._set_meta_in_tls_dispatch_include(True)
                try:
                    function(*args, **kwargs)
                finally:
                    torch._C._set_meta_in_tls_dispatch_include(meta)
        if Tape.open:
            Tape.open.add(function, (args, kwargs), ())
        return first
    if kwargs.get("device") == CPU:
        return out
    with torch.inference_mode(args[0].is_inference() if function.is_view else torch.is_inference_mode_enabled()):
        out = tree_map(lambda each: OnDevice(each) if isinstance(each, torch.Tensor) else each, out)
    if Tape.open:
        Tape.open.add(function, (args, kwargs), out)
    return out


def copy_from(source, target, non_blocking=False):
    note("upload")
    target.held.copy_(source)
    return target


library = torch.library.Library("aten", "IMPL")
library.impl("_copy_from", copy_from, "PrivateUse1")
for factory in FACTORIES.split():
    packet, _, overload = factory.partition(".")
    operation = getattr(getattr(torch.ops.aten, packet), overload or "default")
    library.impl(factory, functools.partial(call, operation), "PrivateUse1")

# Recurrent layers have no kernel for this device, so they run as plain operations.
lstm = getattr(decompositions.lstm_impl, "__wrapped__", decompositions.lstm_impl)
torch.nn.modules.rnn._VF = SimpleNamespace(lstm=lstm, gru=decompositions.gru_impl)
decompositions.select_one_layer_lstm_function = lambda *_: decompositions.one_layer_lstm


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


@functools.wraps(Trainer, updated=())
def trainer(**options):
    return Trainer(**options | {"accelerator": Accelerator(), "strategy": SingleDeviceStrategy(DEVICE)})


class WatchedError(Exception):
    pass


def watch_steps(model, overrides):
    """Return the waits and uploads of a training's third step: its loss, gradient and update, given its batch.

    It is also an event if a recording of the second step's loss would not give the third's.
    """
    step, tapes = Learner.training_step, []

    def begin(module, batch):
        events.clear()
        tapes.append(tape := Tape(module, batch))
        with mock.patch.object(Tape, "open", tape):
            return step(module, batch)

    def end(module, *_):
        if module.global_step == 3:
            changes = [pair for pair in zip_longest(tapes[1].lines, tapes[2].lines) if pair[0] != pair[1]]
            raise WatchedError(dict(events) | {f"change {pair}": 1 for pair in changes[:1]})

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("faultsmith.training.trainers.Trainer", trainer),
        mock.patch.multiple(Learner, training_step=begin, on_train_batch_end=end),
    ):
        try:
            faultsmith.train(model, Path(folder, "run"), overrides=[*overrides, *STEPS, f"cache={folder}"])
        except WatchedError as watched:
            return watched.args[0]


if __name__ == "__main__":
    repeats.spare()
    print(json.dumps({name: watch_steps(*case) for name, case in json.loads(sys.argv[1]).items()}))
