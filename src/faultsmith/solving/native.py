"""Turn expressions into machine code, which the kernels under numba call by its address.

The code is built from the graph's operations and numbers through LLVM's own interface. No source text is made, so
nothing that a stranger's checkpoint holds can become code. The kernels are the same for every plant, and are
compiled once for each installation.
"""

import ctypes
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from llvmlite import binding, ir
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from faultsmith.plants.expressions import Expression, in_order
from faultsmith.solving.cache import digest, keep, private_folder, recall

Functions = Mapping[str, Sequence[Expression]]
WORTH_KEEPING = 10_000  # bytes of code; less compiles in a few hundredths of a second
MOST_OPTIMISED = 60_000  # instructions; LLVM's optimiser takes a second for 15,000, and its plain compiler a tenth
DOUBLE = ir.DoubleType()
SIGNATURE = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * 3)  # two arguments, and the results
_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_COMPARISONS = {"lt": "<", "le": "<="}
_INTRINSICS = {"abs": "llvm.fabs.f64", "sqrt": "llvm.sqrt.f64", "floor": "llvm.floor.f64"}
_LIBRARY = ("pow", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "atan", "erf")

_SOURCES: dict[str, str] = {}  # for each module with kernels, a digest of all that they are compiled from


class _Cache(FunctionCache):
    """Loads a kernel without first importing all that numba could compile, which takes a third of a second."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Any, **options: Any) -> Any:
    """Compile a function with numba on first use, and keep the result until it or a kernel that it imports changes.

    Numba's own cache looks at one file, and fails on import where there is nowhere to write.
    """
    if function.__module__ not in _SOURCES:
        _SOURCES[function.__module__] = _source_digest(function.__globals__)
    folder, usual = private_folder(), numba.config.CACHE_DIR  # type: ignore[attr-defined]
    numba.config.CACHE_DIR = folder and str(folder / "kernels" / _SOURCES[function.__module__][:16])  # type: ignore[attr-defined]
    try:
        compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
        if folder:
            compiled._cache = _Cache(function)
        return compiled
    finally:
        numba.config.CACHE_DIR = usual  # type: ignore[attr-defined]


# For a kernel that is called for every row, and makes no array. Counting references would cost more than its work.
inner_kernel: Callable[[Any], Any] = partial(kernel, _nrt=False, forceinline=True)


def _source_digest(namespace: Mapping[str, Any]) -> str:
    parts = [Path(__file__).read_bytes(), Path(namespace["__file__"]).read_bytes()]
    for value in namespace.values():
        if isinstance(value, int | float | tuple | np.ndarray):  # numba takes it as a constant
            parts.append(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        elif (home := getattr(value, "__module__", None)) in _SOURCES:
            parts.append(_SOURCES[home].encode())
    return digest(*parts)


class Library:
    """Compiled functions of two float64 arrays, each of which fills a third. `addresses` live as long as this does.

    With a `description`, which must fix the functions, they may be given as a callable: a large library is then kept
    on disk, and not built again.
    """

    def __init__(self, functions: Functions | Callable[[], Functions], description: str | None = None) -> None:
        key = description and digest(description.encode(), _compiler_digest().encode())
        if not (entry := key and recall(key)):
            built = functions() if callable(functions) else functions
            source = assemble(built)
            target = _target(optimised=source.count("\n") <= MOST_OPTIMISED)
            entry = json.dumps(list(built)).encode() + b"\n" + target.emit_object(binding.parse_assembly(source))
            if key and len(entry) > WORTH_KEEPING:
                keep(key, entry)
        names, _, code = entry.partition(b"\n")
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target())
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self.addresses = {
            name: self._engine.get_function_address(f"f{index}") for index, name in enumerate(json.loads(names))
        }

    def evaluate(self, name: str, first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
        """Call one of the functions from Python, and return its `size` results."""
        arrays = np.ascontiguousarray(first, float), np.ascontiguousarray(second, float), np.empty(size)
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self.addresses[name])(*(each.ctypes.data for each in arrays))
        return arrays[2]


def assemble(functions: Functions) -> str:
    """Return the functions as LLVM is given them: operations on numbers, under names that count up."""
    module = ir.Module()
    module.triple = binding.get_process_triple()
    for index, results in enumerate(functions.values()):
        _emit(ir.Function(module, SIGNATURE, f"f{index}"), results)
    return str(module)


def _target(optimised: bool = True) -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2 * optimised, jit=True
    )


@cache
def _compiler_digest() -> str:
    """Name all that decides the code besides the plant: our source, LLVM and the processor."""
    package = Path(__file__).parents[1]
    files = sorted(file for folder in ("plants", "solving") for file in (package / folder).glob("*.py"))
    host = [llvmlite.__version__, binding.get_process_triple(), binding.get_host_cpu_features().flatten()]
    return digest(json.dumps(host).encode(), *(file.read_bytes() for file in files))


def _emit(function: ir.Function, results: Sequence[Expression]) -> None:
    builder = ir.IRBuilder(function.append_basic_block())

    def cell(array: int, index: int) -> Any:
        return builder.gep(function.args[array], [ir.IntType(64)(index)])

    values: dict[Expression, Any] = {}
    for node in in_order(results):
        name, operands = node.operation, [values[operand] for operand in node.operands]
        if name == "number":
            value = DOUBLE(node.value)
        elif name == "variable":
            value = builder.load(cell(*node.value))
        elif name == "exp_near":
            value = _exp_near(builder, *operands)
        elif name == "held":
            value = operands[0]
        elif name in _INSTRUCTIONS:
            value = getattr(builder, _INSTRUCTIONS[name])(*operands, flags=["contract"])
        elif name in _COMPARISONS:
            value = builder.select(builder.fcmp_ordered(_COMPARISONS[name], *operands), DOUBLE(1), DOUBLE(0))
        elif name == "where":
            value = builder.select(builder.fcmp_ordered("!=", operands[0], DOUBLE(0)), *operands[1:])
        elif name in ("min", "max"):  # a NaN in the first operand stays
            value = builder.select(builder.fcmp_ordered(">" if name == "min" else "<", *operands), *operands[::-1])
        else:
            value = _call_library(builder, name, *operands)
        values[node] = value
    for index, result in enumerate(results):
        builder.store(values[result], cell(2, index))
    builder.ret_void()


def _call_library(builder: ir.IRBuilder, name: str, *operands: Any) -> Any:
    symbol, kind = _INTRINSICS.get(name) or _LIBRARY[_LIBRARY.index(name)], [DOUBLE] * len(operands)
    known = builder.module.globals.get(symbol)
    return builder.call(known or ir.Function(builder.module, ir.FunctionType(DOUBLE, kind), symbol), operands)


def _exp_near(builder: ir.IRBuilder, power: Any, distance: Any, estimate: Any) -> Any:
    """Return `estimate`, unless `distance` is more than 1: only then is the exponential of `power` computed."""
    before = builder.block
    with builder.if_then(builder.fcmp_unordered(">", distance, DOUBLE(1)), likely=False):
        exact, far = _call_library(builder, "exp", power), builder.block
    value = builder.phi(DOUBLE)
    value.add_incoming(estimate, before)
    value.add_incoming(exact, far)
    return value


@intrinsic
def _call(_: Any, address: Any, first: Any, second: Any, results: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[1:], arguments[1:], strict=True)
        pointers = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        builder.call(builder.inttoptr(arguments[0], SIGNATURE.as_pointer()), pointers)
        return context.get_dummy_value()

    return numba.void(address, first, second, results), generate


call: Any = _call  # call(address, first, second, results), inside a kernel, on contiguous arrays
