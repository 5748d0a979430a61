"""CuPy's array operations against NumPy's. The arguments name the operations."""

import sys
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

# NumPy's array or CuPy's. NumPy's functions pass CuPy's arrays on to CuPy.
Array = Any


def softmax(left: Array, _right: Array) -> Array:
    powers = np.exp(left - left.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def product(kind: str, rows: int, columns: int, depth: int) -> Callable[[Array, Array], Array]:
    """A product of small integers, which is exact in each type."""

    def matrix(values: Array, height: int) -> Array:
        return values.ravel()[: height * depth].reshape(height, depth).round().astype(kind)

    return lambda left, right: matrix(left, rows) @ matrix(right, columns).T


def shallow_product(left: Array, right: Array) -> Array:
    """rocBLAS reads an eighth row of each factor, and relies on a buffer's range to make it zeros."""
    first, second = (values.ravel()[: 8 * 256].round().reshape(8, 256)[:7] for values in (left, right))
    return first.T @ second


OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "elementwise": lambda left, right: np.tanh(left * right),
    "softmax": softmax,
    "argmax": lambda left, _: left.argmax(axis=0),
    "scan": lambda left, _: left.ravel()[:5000].cumsum(),
    "sort": lambda left, _: np.sort(left.ravel()[:5000]),
    "fft": lambda left, _: np.fft.fft(left[:16, :128]),
    # No tile divides these sizes, and rocBLAS splits the depth of the last among a workgroup's waves.
    "gemm16": product("float16", 100, 37, 300),
    "gemm32": product("float32", 100, 37, 300),
    "gemm64": product("float64", 1, 33, 1024),
    "shallow": shallow_product,
}

inputs = np.random.default_rng(3).standard_normal((2, 120, 300), dtype=np.float32)
for name in sys.argv[1:]:
    found = OPERATIONS[name](*map(cupy.asarray, inputs))
    np.testing.assert_allclose(found.get(), OPERATIONS[name](*inputs), rtol=1e-4, atol=1e-4, err_msg=name)
print("passed")
