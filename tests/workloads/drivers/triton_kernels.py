"""Triton's kernels against NumPy, through Triton's own compiler and launcher. The arguments name the cases.

Triton asks PyTorch for the device and the stream, and for memory. A driver and a tensor of a few lines stand in for it.
"""

import ctypes
import os
import re
import sys
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from numpy.typing import NDArray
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

    def __init__(self, array: NDArray[Any]) -> None:
        self.host = array.copy()
        self.dtype = str(array.dtype)
        self.size = ctypes.c_size_t(array.nbytes)
        self.address = ctypes.c_void_p()
        assert HIP.hipMalloc(ctypes.byref(self.address), self.size) == 0
        assert HIP.hipMemcpy(self.address, self.host.ctypes, self.size, COPY_BY_ADDRESS) == 0

    def data_ptr(self) -> int | None:
        return self.address.value

    def numpy(self) -> NDArray[Any]:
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
def scaled_product(
    left: tl.tensor,
    left_scales: tl.tensor,
    right: tl.tensor,
    right_scales: tl.tensor,
    out: tl.tensor,
    TILE: tl.constexpr,
    DEPTH: tl.constexpr,
    DEEP_PAIRS: tl.constexpr,
) -> None:
    """Floats of 8 bits times pairs of floats of 4, with a scale for each 32 along the depth."""
    across = tl.arange(0, TILE)
    scales = across[:, None] * (DEPTH // 32) + tl.arange(0, DEPTH // 32)[None, :]
    bytes_of_left = tl.load(left + across[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :])
    ROWS: tl.constexpr = DEPTH // 2 if DEEP_PAIRS else DEPTH
    COLUMNS: tl.constexpr = TILE if DEEP_PAIRS else TILE // 2
    pairs = tl.load(right + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :])
    first, second = tl.load(left_scales + scales), tl.load(right_scales + scales)
    product = tl.dot_scaled(bytes_of_left, first, "e4m3", pairs, second, "e2m1", rhs_k_pack=DEEP_PAIRS)
    tl.store(out + across[:, None] * TILE + across[None, :], product)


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


def check_product(random: np.random.Generator, factors: tuple[str, ...] = ("float16", "bfloat16", "int8")) -> None:
    """Sums of small integers are exact in any order."""
    left = random.integers(-4, 5, (64, 512))
    right = random.integers(-4, 5, (512, 64))
    for factor in factors:
        out = Tensor(np.zeros((64, 64), "int32" if factor == "int8" else "float32"))
        kernel = split_product[(8,)](Tensor(left.astype(factor)), Tensor(right.astype(factor)), out, 512, 64)
        np.testing.assert_array_equal(out.numpy(), left @ right, err_msg=factor)
        # Triton would widen a type that it takes the target to lack.
        assert "float8" not in factor or re.search(r"v_(mfma|wmma)\w+(fp8|bf8|f8f6f4)", kernel.asm["amdgcn"]), factor


def check_scaled(random: np.random.Generator) -> None:
    left = random.integers(-4, 5, (64, 256)).astype(ml_dtypes.float8_e4m3fn)
    codes = random.integers(0, 16, (256, 64), dtype=np.uint8)
    scales = random.integers(125, 130, (2, 64, 8), dtype=np.uint8)
    powers = np.exp2(scales.repeat(32, axis=2) - 127.0)
    right = codes.view(ml_dtypes.float4_e2m1fn).astype(np.float64)
    # Pairs along a row must be transposed as they are loaded from LDS.
    packings = {"v_mfma_scale": codes[::2] | codes[1::2] << 4, "ds_read_b64_tr_b4": codes[:, ::2] | codes[:, 1::2] << 4}
    for instruction, pairs in packings.items():
        out = Tensor(np.zeros((64, 64), np.float32))
        inputs = [left.view(np.uint8), scales[0], pairs, scales[1]]
        kernel = scaled_product[(1,)](*map(Tensor, inputs), out, 64, 256, len(pairs) == 128)
        assert instruction in kernel.asm["amdgcn"], instruction
        np.testing.assert_array_equal(out.numpy(), (left.astype(np.float64) * powers[0]) @ (right * powers[1].T))


def check_attention(random: np.random.Generator) -> None:
    inputs = random.standard_normal((3, 192, 64)).astype(np.float16)
    out = Tensor(np.zeros((192, 64), np.float32))
    attention[(3,)](*map(Tensor, inputs), out, 64)
    query, key, value = inputs.astype(np.float64)
    weights = np.tril(np.exp(query @ key.T / 64))
    np.testing.assert_allclose(out.numpy(), weights / weights.sum(axis=1, keepdims=True) @ value, atol=2e-3)


CASES: dict[str, Callable[[np.random.Generator], None]] = {
    "norm": check_norm,
    "product": check_product,
    "fnuz": lambda random: check_product(random, ("float8_e4m3fnuz", "float8_e5m2fnuz")),
    "fp8": lambda random: check_product(random, ("float8_e4m3fn", "float8_e5m2")),
    "scaled": check_scaled,
    "attention": check_attention,
}

triton.runtime.driver.set_active(Driver())
for name in sys.argv[1:]:
    CASES[name](np.random.default_rng(5))
print("passed")
