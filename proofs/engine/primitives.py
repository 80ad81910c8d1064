"""What JAX's primitives do to arrays of scalars. Those that need facts are the interpreter's."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from proofs.engine import indexing, logic, scalars
from proofs.engine.scalars import Number, lifted, number


class Unsupported(Exception):
    """The jaxpr does something that the interpreter has no rule for."""


def each(operation: Callable[..., Any], *arrays: Any) -> np.ndarray:
    """Apply a function of scalars, with broadcasting."""
    arrays = np.broadcast_arrays(*arrays)
    result = np.empty(arrays[0].shape, object)
    for at in np.ndindex(result.shape):
        result[at] = operation(*(x[at] for x in arrays))
    return result


def constants(x: Any) -> np.ndarray:
    return each(scalars.constant, np.asarray(x).astype(object))


def _relation(relation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: scalars.compare(relation, as_number(a), as_number(b))


def _logical(on_truths: Callable[..., Any], on_bits: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *x: lifted(on_bits)(*x) if isinstance(x[0], Number) else on_truths(*x)


def as_number(x: Any) -> Number:
    return x if isinstance(x, Number) else scalars.where(x, number(1), number(0))


def _select_n(which: Any, *options: Any) -> Any:
    undefined = scalars.undefined_like(options[0])
    return scalars.select(
        (c, options[i] if i in range(len(options)) else undefined)
        for c, i in as_number(which).cases
    )


def _quotient(a: int, b: int) -> int | None:
    return None if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "add": scalars.add,
    "add_any": scalars.add,
    "sub": scalars.subtract,
    "mul": scalars.multiply,
    "div": scalars.divide,
    "neg": scalars.negative,
    "max": lambda a, b: scalars.maximum(a, b) if isinstance(a, Number) else logic.either(a, b),
    "min": scalars.minimum,
    "abs": lambda a: scalars.maximum(a, scalars.negative(a)),
    "and": _logical(logic.both, operator.and_),
    "or": _logical(logic.either, operator.or_),
    "xor": _logical(lambda a, b: logic.negate(logic.same(a, b)), operator.xor),
    "not": _logical(logic.negate, operator.invert),
    "select_n": _select_n,
    **{name: _relation(relation) for name, relation in RELATIONS.items()},
    # The total order that sorting uses differs only on NaN and on the sign of 0.
    **{f"{name}_to": _relation(RELATIONS[name]) for name in ("lt", "le")},
}

ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "div": lifted(_quotient),
    "rem": lifted(lambda a, b: a - b * _quotient(a, b) if b else None),
    "sign": lifted(lambda a: (a > 0) - (a < 0)),
    "shift_right_arithmetic": lifted(lambda a, b: a >> b if b >= 0 else None),
    "shift_right_logical": lifted(lambda a, b: a >> b if min(a, b) >= 0 else None),
}


def _reduce(operation: Callable[[Any, Any], Any], x: np.ndarray, axes: Any, **_: Any) -> Any:
    kept = [n for axis, n in enumerate(x.shape) if axis not in axes]
    rows = np.moveaxis(x, axes, range(len(axes))).reshape(-1, *kept)
    return functools.reduce(
        functools.partial(each, operation), (rows[i, ...] for i in range(len(rows)))
    )


def _accumulate(operation: Callable[..., Any], x: np.ndarray, axis: int, reverse: bool) -> Any:
    flip = functools.partial(np.flip, axis=axis if reverse else ())
    return flip(np.frompyfunc(operation, 2, 1).accumulate(flip(x), axis))


def _argmax(x: np.ndarray, axes: Any, **_: Any) -> np.ndarray:
    def better(a: tuple[Number, Number], b: tuple[Number, Number]) -> tuple[Number, Number]:
        wins = scalars.compare(operator.gt, b[0], a[0])
        return scalars.maximum(a[0], b[0]), scalars.where(wins, b[1], a[1])

    entries = each(lambda v, i: (as_number(v), i), x, _iota(x.shape, axes[0]))
    return each(operator.itemgetter(1), _reduce(better, entries, axes))


def _split(x: Any, sizes: Any, axis: int) -> Any:
    ends: Any = np.cumsum(sizes)
    return np.split(x, ends[:-1], axis)


def _iota(shape: Any, dimension: int, **_: Any) -> np.ndarray:
    return constants(np.indices(shape)[dimension])


def _broadcast(x: np.ndarray, shape: Any, broadcast_dimensions: Any, **_: Any) -> np.ndarray:
    sizes = dict(zip(broadcast_dimensions, x.shape, strict=True))
    return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _slice(x: np.ndarray, start_indices: Any, limit_indices: Any, strides: Any) -> np.ndarray:
    window: Any = (*map(slice, start_indices, limit_indices, strides or [1] * x.ndim), ...)
    return x[window]


def _pad(x: np.ndarray, filler: np.ndarray, padding_config: Any) -> np.ndarray:
    if any(min(low, high) < 0 or between for low, high, between in padding_config):
        raise Unsupported("padding that crops, or goes between elements")
    widths = [(low, high) for low, high, _ in padding_config]
    return np.pad(x, widths, constant_values=filler)


def _dot(a: np.ndarray, b: np.ndarray, dimension_numbers: Any, **_: Any) -> np.ndarray:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    shared = len(a_summed) + len(a_batch)
    a = np.moveaxis(a, (*a_summed, *a_batch), range(shared))
    b = np.moveaxis(b, (*b_summed, *b_batch), range(shared))
    a_own, b_own = a.ndim - shared, b.ndim - shared
    a, b = a[(..., *[None] * b_own)], np.expand_dims(b, tuple(range(shared, shared + a_own)))
    return _reduce(scalars.add, each(scalars.multiply, a, b), range(len(a_summed)))


def _power(x: np.ndarray, y: int) -> np.ndarray:
    def power(a: Number) -> Number:
        product = functools.reduce(scalars.multiply, [a] * abs(y), number(1))
        return product if y >= 0 else scalars.divide(number(1), product)

    return each(power, x)


ON_ARRAYS: dict[str, Callable[..., Any]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": lambda x, new_sizes, dimensions, **_: (
        x if dimensions is None else x.transpose(dimensions)
    ).reshape(new_sizes),
    "squeeze": lambda x, dimensions: x.squeeze(dimensions),
    "transpose": lambda x, permutation: x.transpose(permutation),
    "rev": lambda x, dimensions: np.flip(x, dimensions),
    "slice": _slice,
    "pad": _pad,
    "concatenate": lambda *x, dimension: np.concatenate(x, dimension),
    "stack": lambda *x, axis: np.stack(x, axis),
    "unstack": lambda x, axis: [x.take([i], axis).squeeze(axis) for i in range(x.shape[axis])],
    "split": _split,
    "iota": _iota,
    "device_put": lambda *x, **placement: list(x),
    "name": lambda x, name: x,
    "optimization_barrier": lambda *x: list(x),
    "integer_pow": _power,
    "dot_general": _dot,
    "argmax": _argmax,
    "reduce_sum": functools.partial(_reduce, scalars.add),
    "reduce_max": functools.partial(_reduce, scalars.maximum),
    "reduce_min": functools.partial(_reduce, scalars.minimum),
    "reduce_and": functools.partial(_reduce, logic.both),
    "reduce_or": functools.partial(_reduce, logic.either),
    "cumsum": functools.partial(_accumulate, scalars.add),
    "cummax": functools.partial(_accumulate, scalars.maximum),
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "gather": indexing.gather,
    "scatter": functools.partial(indexing.scatter, lambda old, new: new),
    "scatter-add": functools.partial(indexing.scatter, scalars.add),
    "scatter-max": functools.partial(indexing.scatter, scalars.maximum),
}
