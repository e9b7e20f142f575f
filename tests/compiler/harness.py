"""Running plain NumPy functions through the compiler alone, on buffers that end at a guard page."""

import ctypes
import math
import mmap
from dataclasses import replace

import numpy as np

from tinygrad_nn.compiler import run
from tinygrad_nn.compiler.llvm import machine
from tinygrad_nn.compiler.lower import lower
from tinygrad_nn.compiler.pipeline import Executable
from tinygrad_nn.compiler.trace import Trace


def targets():
    """The host, and each narrower vector width that it can run."""
    host = machine.host()
    if not host.triple.startswith("x86"):
        return [host]
    sse = replace(host, cpu="x86-64", features="", vector_bytes=16, registers=16, masks=False)
    avx2 = replace(sse, cpu="haswell", vector_bytes=32)
    return [target for target in (sse, avx2) if target.vector_bytes < host.vector_bytes] + [host]


def guarded(shape, dtype, at_end=True):
    """An array with forbidden memory right after it, or right before it. A stray access kills the process."""
    size, page = math.prod(shape) * np.dtype(dtype).itemsize, mmap.PAGESIZE
    usable = -(-size // page) * page
    memory = run._Memory((usable + 2 * page,), np.uint8, mmap.mmap(-1, usable + 2 * page))
    for offset in (0, page + usable):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
    return np.ndarray(shape, dtype, memory, page + (usable - size if at_end else 0))


def program_of(function, *arrays, overwrites=None):
    trace = Trace()
    with np.errstate(all="ignore"):
        results = function(*map(trace.input, arrays))
    trace.close()
    results = results if isinstance(results, list | tuple) else [results]
    return lower(trace.inputs, trace.calls, [trace.operand(x) for x in results], overwrites or {}), results


def compiled(function, *arrays, target=None, overwrites=None):
    """The function's results as machine code computes them, once for each side that the guard can be on."""
    program, traced = program_of(function, *arrays, overwrites=overwrites)
    executable = Executable(program, target)
    for at_end in (False, True):
        inputs = [guarded(np.shape(x), x.dtype, at_end) for x in arrays]
        for buffer, array in zip(inputs, arrays):
            buffer[...] = array
        results = [guarded(x.shape, x.dtype, at_end) for x in traced]
        fresh = [result for k, result in enumerate(results) if k not in program.overwrites]
        run.Runner(executable, [run.Buffer(array) for array in (*inputs, *fresh)])()
    return [inputs[program.overwrites[k]] if k in program.overwrites else x for k, x in enumerate(results)]


def assert_like_numpy(function, *arrays, ulps=0, **options):
    """With `ulps`, errors are measured against the largest element of each result."""
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    expected = expected if isinstance(expected, list | tuple) else [expected]
    for k, (got, wanted) in enumerate(zip(compiled(function, *arrays, **options), expected, strict=True)):
        wanted = np.asarray(wanted)
        if ulps and wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) * np.finfo(wanted.dtype).eps
            np.testing.assert_allclose(
                got, wanted, rtol=0, atol=ulps * scale, strict=True, err_msg=f"result {k}"
            )
        else:
            np.testing.assert_array_equal(got, wanted, strict=True, err_msg=f"result {k}")
