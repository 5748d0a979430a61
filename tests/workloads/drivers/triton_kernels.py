"""Triton's kernels against NumPy, through Triton's own compiler and launcher. The arguments name the cases.

Triton asks PyTorch for the device and the stream, and for memory. A driver and a tensor of a few lines stand in for it.
"""

import ctypes
import os
import sys

import numpy as np
import triton
import triton.language as tl
from triton.backends.amd import driver

HIP = ctypes.CDLL(os.environ["TRITON_LIBHIP_PATH"])
COPY_BY_ADDRESS = 4


class Driver(driver.HIPDriver):
    def __init__(self) -> None:
        self.utils = driver.HIPUtils()
        self.launcher_cls = driver.HIPLauncher
        self.get_current_device = lambda: 0
        self.get_current_stream = lambda _device: 0


class Tensor:
    """An array's copy in device memory."""

    def __init__(self, array: np.ndarray) -> None:
        self.host = array.copy()
        self.dtype = str(array.dtype)
        self.size = ctypes.c_size_t(array.nbytes)
        self.address = ctypes.c_void_p()
        assert HIP.hipMalloc(ctypes.byref(self.address), self.size) == 0
        assert HIP.hipMemcpy(self.address, self.host.ctypes, self.size, COPY_BY_ADDRESS) == 0

    def data_ptr(self) -> int | None:
        return self.address.value

    def numpy(self) -> np.ndarray:
        assert HIP.hipMemcpy(self.host.ctypes, self.address, self.size, COPY_BY_ADDRESS) == 0
        return self.host


@triton.jit
def rms_norm(rows: tl.tensor, out: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    columns = tl.arange(0, BLOCK)
    places = tl.program_id(0) * width + columns
    row = tl.load(rows + places, columns < width, 0.0)
    tl.store(out + places, row * tl.rsqrt(tl.sum(row * row) / width), columns < width)


@triton.jit
def split_product(left: tl.tensor, right: tl.tensor, out: tl.tensor, depth: int, TILE: tl.constexpr) -> None:
    """Each program multiplies one slice of the depth, and adds its part to the result with atomics."""
    across = tl.arange(0, TILE)
    along = tl.program_id(0) * TILE + across
    part = tl.dot(
        tl.load(left + across[:, None] * depth + along[None, :]),
        tl.load(right + along[:, None] * TILE + across[None, :]),
    )
    tl.atomic_add(out + across[:, None] * TILE + across[None, :], part)


@triton.jit
def attention(query: tl.tensor, key: tl.tensor, value: tl.tensor, out: tl.tensor, TILE: tl.constexpr) -> None:
    """Causal attention with a running softmax, for heads of TILE numbers."""
    steps = tl.arange(0, TILE)
    tile = steps[:, None] * TILE + steps[None, :]
    own = tl.program_id(0)
    queries = tl.load(query + own * TILE * TILE + tile)
    peak = tl.full((TILE,), -1e30, tl.float32)
    total = tl.zeros((TILE,), tl.float32)
    mixed = tl.zeros((TILE, TILE), tl.float32)
    for other in range(own + 1):
        scores = tl.dot(queries, tl.trans(tl.load(key + other * TILE * TILE + tile))) / TILE
        scores = tl.where((own - other) * TILE + steps[:, None] >= steps[None, :], scores, -1e30)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp(scores - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        total = total * fade + tl.sum(weights, 1)
        mixed = mixed * fade[:, None] + tl.dot(weights.to(tl.float16), tl.load(value + other * TILE * TILE + tile))
        peak = new_peak
    tl.store(out + own * TILE * TILE + tile, mixed / total[:, None])


def check_norm(random: np.random.Generator) -> None:
    rows = random.standard_normal((24, 1000), dtype=np.float32)
    out = Tensor(np.zeros_like(rows))
    rms_norm[(24,)](Tensor(rows), out, 1000, 1024)
    np.testing.assert_allclose(out.numpy(), rows / np.sqrt((rows**2).mean(axis=1, keepdims=True)), rtol=1e-5)


def check_product(random: np.random.Generator) -> None:
    """Sums of small integers are exact in any order."""
    left = random.integers(-4, 5, (64, 512))
    right = random.integers(-4, 5, (512, 64))
    for factor, result in [("float16", "float32"), ("int8", "int32")]:
        out = Tensor(np.zeros((64, 64), result))
        split_product[(8,)](Tensor(left.astype(factor)), Tensor(right.astype(factor)), out, 512, 64)
        np.testing.assert_array_equal(out.numpy(), left @ right)


def check_attention(random: np.random.Generator) -> None:
    inputs = random.standard_normal((3, 192, 64)).astype(np.float16)
    out = Tensor(np.zeros((192, 64), np.float32))
    attention[(3,)](*map(Tensor, inputs), out, 64)
    query, key, value = inputs.astype(np.float64)
    weights = np.tril(np.exp(query @ key.T / 64))
    np.testing.assert_allclose(out.numpy(), weights / weights.sum(axis=1, keepdims=True) @ value, atol=2e-3)


CASES = {"norm": check_norm, "product": check_product, "attention": check_attention}

triton.runtime.driver.set_active(Driver())
for name in sys.argv[1:]:
    CASES[name](np.random.default_rng(5))
print("passed")
