"""The CPU's loop around a kernel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .cache import CachedFunction
from .kernels import Kernel
from .lanes import INT32, WIDTH, Lanes, batch_at, convert
from .maths import maximum

_TOTAL = Lanes(types.float64)


@intrinsic
def _zero_lanes(typing: Any) -> Any:
    return _TOTAL(), lambda context, builder, signature, values: ir.Constant(
        context.get_value_type(_TOTAL), None
    )


@intrinsic
def _unpack(typing: Any, lanes: Any) -> Any:
    result = types.UniTuple(types.float64, WIDTH)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = convert(context, builder, values[0], lanes, _TOTAL)
        return context.make_tuple(builder, result, [builder.extract_element(wide, INT32(k)) for k in range(WIDTH)])

    return result(lanes), emit


def _source(kernel: Kernel, on_lanes: bool) -> str:
    """Python text, because numba can pass neither a variable argument list nor a tuple of totals cheaply."""
    arguments = ", ".join(f"_{name}" for name in kernel.parameters)
    totals = list(enumerate(kernel.totals))
    combine = {"sum": "total{0} + {1}", "max": "maximum({1}, total{0})"}
    lines = [f"def loop(start, stop, step, {arguments}):"]
    lines += [f"    total{k} = {'zero_lanes()' if on_lanes else '0.0'}" for k, _ in totals]
    lines += ["    for index in range(start, stop, step):"]
    lines += [f"        result = item({'batch_at(index)' if on_lanes else 'max(index, 0)'}, {arguments})"]
    lines += [f"        total{k} = {combine[kind].format(k, f'result[{k}]')}" for k, kind in totals]
    results = [f"{kind}(unpack(total{k}))" if on_lanes else f"total{k}" for k, kind in totals]
    return "\n".join([*lines, f"    return ({''.join(result + ', ' for result in results)})"])


def compile_loop(kernel: Kernel, on_lanes: bool) -> CachedFunction:
    """`loop(start, stop, step, *arguments)`, which returns the kernel's totals."""
    namespace: dict[str, Any] = {
        "__name__": __name__,
        "item": kernel.function,
        "batch_at": batch_at,
        "zero_lanes": _zero_lanes,
        "unpack": _unpack,
        "maximum": maximum,
    }
    exec(_source(kernel, on_lanes), namespace)
    return CachedFunction(namespace["loop"], kernel.name)
