"""Turn expressions into machine code, which the kernels under numba call by its address.

The code is built from the graph's operations and numbers through LLVM's own interface. No source text is made, so
nothing that a stranger's checkpoint holds can become code. The kernels are the same for every plant, and are
compiled once for each installation.
"""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic

from faultsmith.plants.expressions import Expression, in_order

DOUBLE = ir.DoubleType()
SIGNATURE = ir.FunctionType(ir.VoidType(), [DOUBLE.as_pointer()] * 3)  # two arguments, and the results
_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "neg": "fneg"}
_COMPARISONS = {"lt": "<", "le": "<="}
_INTRINSICS = {"abs": "llvm.fabs.f64", "sqrt": "llvm.sqrt.f64", "floor": "llvm.floor.f64"}
_LIBRARY = ("pow", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "atan", "erf")

kernel: Callable[[Any], Any] = numba.njit(cache=True, nogil=True, error_model="numpy")


class Library:
    """Compiled functions of two float64 arrays, each of which fills a third. `addresses` live as long as this does."""

    def __init__(self, functions: Mapping[str, Sequence[Expression]]) -> None:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        module = ir.Module()
        for index, results in enumerate(functions.values()):
            _emit(ir.Function(module, SIGNATURE, f"f{index}"), results)
        machine = binding.Target.from_default_triple().create_target_machine(
            cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2, jit=True
        )
        self._engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
        self._engine.finalize_object()
        self.addresses = {name: self._engine.get_function_address(f"f{index}") for index, name in enumerate(functions)}

    def evaluate(self, name: str, first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
        """Call one of the functions from Python, and return its `size` results."""
        arrays = np.ascontiguousarray(first, float), np.ascontiguousarray(second, float), np.empty(size)
        ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(self.addresses[name])(*(each.ctypes.data for each in arrays))
        return arrays[2]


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
            symbol = _INTRINSICS.get(name) or _LIBRARY[_LIBRARY.index(name)]
            callee = function.module.globals.get(symbol) or ir.Function(
                function.module, ir.FunctionType(DOUBLE, [DOUBLE] * len(operands)), symbol
            )
            value = builder.call(callee, operands)
        values[node] = value
    for index, result in enumerate(results):
        builder.store(values[result], cell(2, index))
    builder.ret_void()


@intrinsic
def _call(_: Any, address: Any, first: Any, second: Any, results: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[1:], arguments[1:], strict=True)
        pointers = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        builder.call(builder.inttoptr(arguments[0], SIGNATURE.as_pointer()), pointers)
        return context.get_dummy_value()

    return numba.void(address, first, second, results), generate


call: Any = _call  # call(address, first, second, results), inside a kernel, on contiguous arrays
