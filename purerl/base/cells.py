"""Reading and writing one cell or one row of a table, by a single flat index.

Under `vmap` the index is then worked out for all lanes at once, and only the access is scalar.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def read(table: Array, index: Sequence[Array]) -> Array:
    """`table[*index]`, with each index clipped to its axis."""
    row = 0
    for i, size in zip(map(_wide, index), table.shape, strict=False):
        row = row * size + jnp.clip(i, 0, size - 1).astype(jnp.uint32)
    rows = table.reshape(-1, *table.shape[len(index) :])
    # The barriers keep XLA from fusing the access with the arithmetic on either side.
    found = lax.dynamic_index_in_dim(rows, lax.optimization_barrier(row), keepdims=False)
    return lax.optimization_barrier(found)


def write(how: str, table: Array, index: Sequence[Array], new: Array) -> Array:
    """`table.at[*index].set(new)`, or `add` and so on. An index out of bounds drops the write."""
    row, is_inside = 0, True
    for i, size in zip(map(_wide, index), table.shape, strict=False):
        row, is_inside = row * size + i, is_inside & (i >= 0) & (i < size)
    rows = table.reshape(-1, *table.shape[len(index) :])
    # Leaving the first row as it is costs less than a branch that is hard to predict.
    idle = jnp.array(-0.0).astype(table.dtype) if how == "add" else rows[0]
    row, new = jnp.where(is_inside, row, 0), jnp.where(is_inside, new, idle)
    return _writer(how)(rows, row, new).reshape(table.shape)


def _wide(index: Array) -> Array:
    return jnp.int32(index) if jnp.result_type(index).itemsize < 4 else index


@functools.cache
def _writer(how: str) -> Any:
    def write_rows(rows: Array, row: Array, new: Array) -> Array:
        return getattr(rows.at[row], how)(
            new, mode="promise_in_bounds", wrap_negative_indices=False
        )

    writer = jax.custom_batching.custom_vmap(write_rows)

    @writer.def_vmap
    def as_one_table(lanes: int, batched: list[bool], *arguments: Array) -> tuple[Array, bool]:
        pairs = zip(arguments, batched, strict=True)
        rows, row, new = (x if each else lax.broadcast(x, [lanes]) for x, each in pairs)
        if lanes * rows.shape[1] >= 2**31:
            return jax.vmap(write_rows)(rows, row, new), True
        first = rows.shape[1] * lax.broadcasted_iota(row.dtype, row.shape, 0)
        return writer(rows.reshape(-1, *rows.shape[2:]), first + row, new).reshape(rows.shape), True

    return writer
