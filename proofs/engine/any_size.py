"""The interpreter for theorems about all sizes, traced with symbolic shapes.

An array is a function from indices to scalars, and an axis is any finite set that is not empty. A
reduction cannot be written out, so it is known only through these lemmas:

- a maximum is one of the elements, and no element exceeds it;
- if Σ f − Σ g > c Σ p, then f − g > c p somewhere along the axis.
"""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import z3

from proofs.engine import logic, scalars
from proofs.engine.interpreter import CALLS, Interpreter
from proofs.engine.primitives import ELEMENTWISE, Unsupported, as_number

Field = Callable[..., Any]


class Summation(NamedTuple):
    """A sum along the last axis of an array of this shape."""

    shape: tuple[Any, ...]
    summand: Field
    total: z3.FuncDeclRef


def _axis(size: Any) -> z3.SortRef:
    if isinstance(size, int) and size != 1:
        raise Unsupported(f"an axis of the fixed size {size} in a theorem about all sizes")
    return z3.DeclareSort(f"axis {size}")


def _indices(shape: Sequence[Any]) -> list[Any]:
    return [z3.FreshConst(_axis(size)) for size in shape]


def _function(shape: Sequence[Any], result: z3.SortRef) -> z3.FuncDeclRef:
    return z3.FreshFunction(*map(_axis, shape), result)


def everywhere(shape: Sequence[Any], truth: Field) -> z3.BoolRef:
    at = _indices(shape)
    body = logic.formula(truth(*at))
    return z3.ForAll(at, body) if at else body


class AnySize(Interpreter):
    """Evaluates jaxprs on functions of indices.

    Attributes:
        duties: what must be proved for the result to mean anything, such as that no NaN arises.
    """

    def __init__(self) -> None:
        super().__init__()
        self.duties: list[z3.BoolRef] = []
        self.sums: list[Summation] = []
        self.inputs: list[Field] = []
        self.coefficients: list[z3.ArithRef] = []

    def constant(self, value: Any) -> Field:
        return lambda *_: scalars.constant(np.asarray(value).item())

    def apply(self, equation: Any, *x: Field) -> Any:
        name, params, out = equation.primitive.name, equation.params, equation.outvars[0].aval
        shapes = [v.aval.shape for v in equation.invars]
        if name in CALLS:
            return self.run(params[CALLS[name]], *x)
        if name == "optimization_barrier":
            return list(x)
        if name == "unknown":
            return self._unknown(params["kind"])
        if name == "broadcast_in_dim":
            return self._stretched(x[0], shapes[0], out.shape, params["broadcast_dimensions"])
        if name == "convert_element_type" and out.dtype.kind == "f":
            return lambda *at: as_number(x[0](*at))
        if name == "gather" and len(shapes[0]) == 1 and params["slice_sizes"] == (1,):
            return lambda *at: x[0](x[1](*at[: len(shapes[1]) - 1], z3.Const("only", _axis(1))))
        if name.startswith("reduce_") and name != "reduce_min":
            field, shape = x[0], shapes[0]
            if tuple(params["axes"]) != tuple(range(len(out.shape), len(shape))):
                raise Unsupported("a reduction of other than the last axes")
            for _ in params["axes"]:
                field, shape = self._reduced(name, field, shape), shape[:-1]
            return field
        if name not in ELEMENTWISE or out.dtype.kind not in "fb":
            raise Unsupported(f"the primitive {name!r} on {out.dtype}, for all sizes")
        operands = [
            self._stretched(field, shape, out.shape, range(len(shape)))
            for field, shape in zip(x, shapes, strict=True)
        ]

        def result(*at: Any) -> Any:
            return ELEMENTWISE[name](*(operand(*at) for operand in operands))

        if out.dtype.kind == "f":
            self._require(out.shape, result, lambda value: value is not scalars.UNDEFINED)
        return result

    def _require(self, shape: Any, field: Field, test: Callable[[Any], bool]) -> None:
        at = _indices(shape)
        fails = logic.some(c for c, value in field(*at).cases if not test(value))
        self.duties += [] if fails is False else [z3.Not(fails)]

    def _stretched(self, x: Field, old: Any, new: Any, axes: Sequence[int]) -> Field:
        only = z3.Const("only", _axis(1))
        kept = [a if size == new[a] else None for size, a in zip(old, axes, strict=True)]
        return lambda *at: x(*(only if a is None else at[a] for a in kept))

    def _unknown(self, kind: Any) -> Field:
        if kind.dtype != "float32":
            values = z3.BoolSort() if kind.dtype == "bool" else _axis(kind.high + 1)
            return _function(kind.shape, values)
        table = _function(kind.shape, z3.RealSort())
        self.inputs.append(lambda *at: scalars.number(table(*at)))
        self.coefficients += [] if kind.shape else [table()]
        return self.inputs[-1]

    def _reduced(self, name: str, x: Field, shape: tuple[Any, ...]) -> Field:
        if name == "reduce_and":
            return lambda *at: everywhere(shape[-1:], lambda k: x(*at, k))
        if name == "reduce_or":
            return lambda *at: z3.Not(everywhere(shape[-1:], lambda k: logic.negate(x(*at, k))))
        if name == "reduce_sum":
            self._require(shape, x, scalars.is_finite)
            self.sums.append(Summation(shape, x, total := _function(shape[:-1], z3.RealSort())))
            return lambda *at: scalars.number(total(*at))
        if name != "reduce_max":
            raise Unsupported(f"the primitive {name!r}, for all sizes")
        best = _function(shape[:-1], _axis(shape[-1]))

        def is_no_more(*at: Any) -> logic.Truth:
            return scalars.compare(operator.le, x(*at), x(*at[:-1], best(*at[:-1])))

        self.facts.append(everywhere(shape, is_no_more))
        return lambda *at: x(*at, best(*at))

    def lemmas(self) -> list[z3.BoolRef]:
        """The lemma on sums, for each unknown scalar c and each sum of an unknown array p."""
        weights = [p for p in self.sums if p.summand in self.inputs]
        others = [f for f in self.sums if f.summand not in self.inputs]
        return [
            _somewhere(f, g, c, p)
            for f, g in itertools.permutations(others, 2)
            for c, p in itertools.product(self.coefficients, weights)
            if f.shape == g.shape == p.shape
        ]


def _somewhere(f: Summation, g: Summation, c: z3.ArithRef, p: Summation) -> z3.BoolRef:
    witness = _function(p.shape[:-1], _axis(p.shape[-1]))

    def lemma(*at: Any) -> z3.BoolRef:
        f_k, g_k, p_k = (scalars.term(s.summand(*at, witness(*at)).cases[-1][1]) for s in (f, g, p))
        return z3.Implies(f.total(*at) - g.total(*at) > c * p.total(*at), f_k - g_k > c * p_k)

    return everywhere(p.shape[:-1], lemma)
