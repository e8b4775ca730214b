"""The steps of `linalg` and `fft` that run on the host.

Each has a formula for its tangents. That is linear, so reverse mode differentiates it in turn. Only the steps that such
formulas apply to tangents, `solve` and the Fourier transforms, need their adjoints spelled out.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from thor._array.tensor import Tensor
from thor._dtypes import is_complex
from thor._errors import unsupported
from thor._graph import calls, marks
from thor._graph import node as nodes
from thor._graph.node import Node
from thor._ops import decompositions as linalg
from thor._ops import fourier
from thor._ops.creation import arange, eye
from thor._ops.host_steps import packed, unpacked
from thor._ops.matrices import diagonal
from thor._transforms import engine
from thor._transforms.batches import all_stacked
from thor._transforms.cotangents import Part
from thor._transforms.registry import batch_rule, forward_rule, reverse_rule
from thor._transforms.terms import or_zeros

#: In the place of a result's tangent, if there is no formula for it.
_UNKNOWN: Any = object()


class Step(NamedTuple):
    name: str
    operands: list[Any]
    results: list[Any]
    options: dict[str, Any]


def _tensors(values: Sequence[Node], are_pairs: Sequence[bool]) -> list[Any]:
    return [Tensor(unpacked(value, is_pairs)) for value, is_pairs in zip(values, are_pairs, strict=True)]


def _step_of(node: Node) -> Step:
    name, options = node.attributes.name, json.loads(node.attributes.options)
    if name not in _TANGENTS:
        raise _lacking(name)
    results = _tensors(calls.results_of(node), options["pairs_out"])
    return Step(name, _tensors(node.operands, options["pairs_in"]), results, options)


def _lacking(what: str) -> Exception:
    return unsupported(f"The derivative of {what}", advice="Give it one with thor.custom_vjp, or use stop_gradient.")


def _adjoint(x: Any) -> Any:
    return x.mT.conj()


def _hermitian_part(x: Any) -> Any:
    return (x + _adjoint(x)) * 0.5


def _identity_like(x: Any) -> Any:
    return eye(x.shape[-1], dtype=bool)


def _inverse_gaps(values: Any) -> Any:
    """`1 / (values[j] - values[i])`, and zero on the diagonal."""
    same = _identity_like(values)
    return np.where(same, 0, 1 / np.where(same, 1, values[..., None, :] - values[..., :, None]))


def _log_determinant(a: Any, da: Any) -> Any:
    return (linalg.inv(a).mT * da).sum(axis=(-2, -1))


def _slogdet(step: Step, da: Any) -> list[Any]:
    change = _log_determinant(step.operands[0], da)
    return [step.results[0] * (change - change.real), change.real]


def _cholesky(step: Step, da: Any) -> list[Any]:
    upper = step.options["upper"]
    lower = _adjoint(step.results[0]) if upper else step.results[0]
    whitened = linalg.solve(lower, _adjoint(linalg.solve(lower, _hermitian_part(da))))
    change = lower @ np.where(_identity_like(lower), whitened * 0.5, np.tril(whitened))
    return [_adjoint(change) if upper else change]


def _eigh(values: Any, vectors: Any, da: Any) -> list[Any]:
    rotated = _adjoint(vectors) @ _hermitian_part(da) @ vectors
    return [diagonal(rotated).real, vectors @ (_inverse_gaps(values) * rotated)]


def _eigenvalues(vectors: Any, da: Any) -> Any:
    return diagonal(linalg.solve(vectors, da @ vectors))


def _singular_values(a: Any, da: Any) -> Any:
    u, _, vh = linalg.svd(a, full_matrices=False)
    return diagonal(_adjoint(u) @ da @ _adjoint(vh)).real


def _svd(step: Step, da: Any) -> list[Any]:
    (a,), (u, s, vh) = step.operands, step.results
    if u.shape[-1] != vh.shape[-2]:  # The vectors that complete a basis are arbitrary.
        return [_UNKNOWN, _singular_values(a, da), _UNKNOWN]
    v, across, down = _adjoint(vh), s[..., None, :], s[..., :, None]
    rotated, gaps = _adjoint(u) @ da @ v, 2 * _inverse_gaps(s * s)
    divisors = np.where(across == 0, 1, across)
    phases = np.where(_identity_like(s), rotated - rotated.real, 0) / divisors
    du, dv = u @ (gaps * _hermitian_part(rotated * across) + phases), v @ (gaps * _hermitian_part(rotated * down))
    if a.shape[-2] > a.shape[-1]:
        du = du + (da @ v - u @ rotated) / divisors
    elif a.shape[-2] < a.shape[-1]:
        dv = dv + (_adjoint(da) @ u - v @ _adjoint(rotated)) / divisors
    return [du, diagonal(rotated).real, _adjoint(dv)]


def _qr(step: Step, da: Any) -> list[Any]:
    q, r = linalg.qr(step.operands[0]) if step.options["mode"] == "r" else step.results
    if r.shape[-2] != r.shape[-1]:
        return [_UNKNOWN] * len(step.results)
    scaled = linalg.solve(r.mT, da.mT).mT
    rotated = _adjoint(q) @ scaled
    below = np.tril(rotated, -1)
    turn = below - _adjoint(below) + np.where(_identity_like(r), rotated - rotated.real, 0)
    return [q @ (turn - rotated) + scaled, (rotated - turn) @ r][-len(step.results) :]


def _pinv(a: Any, p: Any, da: Any) -> Any:
    """Golub and Pereyra's formula, which holds while the rank stays the same."""
    left, right = p @ _adjoint(p) @ _adjoint(da), _adjoint(da) @ (_adjoint(p) @ p)
    return left - left @ a @ p + right - p @ (a @ right) - p @ da @ p


def _lstsq(step: Step, da: Any, db: Any, _: Any) -> list[Any]:
    a, b, cutoff = step.operands
    p = linalg.pinv(a, cutoff)
    return [_pinv(a, p, da) @ b + p @ db, None, _singular_values(a, da)]


def _transformed(step: Step, kind: str, x: Any, norm: str) -> Any:
    return fourier.transform(kind, kind, x, step.options["s"], step.options["axes"], norm)


#: Each takes the step and a tangent for each operand, and gives one for each result.
_TANGENTS: dict[str, Callable[..., list[Any]]] = {
    "linalg.cholesky": _cholesky,
    "linalg.det": lambda step, da: [step.results[0] * _log_determinant(step.operands[0], da)],
    "linalg.eig": lambda step, da: [_eigenvalues(step.results[1], da), _UNKNOWN],
    "linalg.eigh": lambda step, da: _eigh(step.results[0], step.results[1], da),
    "linalg.eigvals": lambda step, da: [_eigenvalues(linalg.eig(step.operands[0]).eigenvectors, da)],
    "linalg.eigvalsh": lambda step, da: _eigh(*linalg.eigh(step.operands[0], step.options["UPLO"]), da)[:1],
    "linalg.inv": lambda step, da: [-(step.results[0] @ da @ step.results[0])],
    "linalg.lstsq": _lstsq,
    "linalg.pinv": lambda step, da, _: [_pinv(step.operands[0], step.results[0], da)],
    "linalg.qr": _qr,
    "linalg.slogdet": _slogdet,
    "linalg.solve": lambda step, da, db: [linalg.solve(step.operands[0], db - da @ step.results[0])],
    "linalg.svd": _svd,
    "linalg.svdvals": lambda step, da: [_singular_values(step.operands[0], da)],
    **dict.fromkeys(
        ("fft.fftn", "fft.ifftn", "fft.rfftn", "fft.irfftn"),
        lambda step, dx: [_transformed(step, step.name.removeprefix("fft."), dx, step.options["norm"])],
    ),
}


def _solve_adjoint(step: Step, cotangent: Any) -> list[Any]:
    of_right_side = linalg.solve(_adjoint(step.operands[0]), cotangent)
    return [-(of_right_side @ _adjoint(step.results[0])), of_right_side]


def _fourier_adjoint(step: Step, cotangent: Any) -> list[Any]:
    kind = {"fft.fftn": "ifftn", "fft.ifftn": "fftn", "fft.rfftn": "ifftn", "fft.irfftn": "rfftn"}[step.name]
    adjoint = _transformed(step, kind, cotangent, fourier.OPPOSITE_NORM[step.options["norm"]])
    if step.name == "fft.irfftn":  # Each term also stands for its mirror image, unless it is its own.
        axis, length = step.options["axes"][-1], step.options["s"][-1]
        terms = arange(adjoint.shape[axis]).reshape(-1, *[1] * ~axis)
        adjoint = np.where(2 * terms % length == 0, adjoint, adjoint + adjoint)
    return [adjoint if is_complex(step.operands[0].dtype) else adjoint.real]


_ADJOINTS = {"linalg.solve": _solve_adjoint} | {name: _fourier_adjoint for name in _TANGENTS if name.startswith("fft.")}


def _tangents(step: Step, tangents: Sequence[Node], needed: Collection[int]) -> list[Node | None]:
    changes = _TANGENTS[step.name](step, *_tensors(tangents, step.options["pairs_in"]))
    if any(changes[position] is _UNKNOWN for position in needed):
        raise _lacking(f"these vectors from {step.name} of {step.operands[0].shape}")
    return [
        packed(nodes.cast(change._read(), result.dtype)) if position in needed and change is not None else None
        for position, (change, result) in enumerate(zip(changes, step.results, strict=True))
    ]


@forward_rule("host")
def _forward(node: Node, tangents: Sequence[Node | None]) -> list[Node | None]:
    step = _step_of(node)
    return _tangents(step, [*map(or_zeros, tangents, node.operands)], range(len(step.results)))


@reverse_rule("host")
def _reverse(node: Node, cotangents: Mapping[int, Node], wanted: Sequence[bool]) -> Sequence[Part]:
    step = _step_of(node)
    if step.name in _ADJOINTS:
        adjoints = _ADJOINTS[step.name](step, *_tensors([cotangents[0]], step.options["pairs_out"]))
        return [packed(adjoint._read()) for adjoint in adjoints]
    tangents = [marks.variable(nodes.constant_like(0, operand)) for operand in node.operands]
    changes = _tangents(step, tangents, cotangents)
    pairs = [(change, cotangents[position]) for position, change in enumerate(changes) if change is not None]
    return engine.reverse([change for change, _ in pairs], [cotangent for _, cotangent in pairs], tangents)


@batch_rule("host")
def _batch(node: Node, operands: Sequence[Node], size: int) -> list[Node]:
    if node.attributes.name not in _TANGENTS:
        raise unsupported(f"vmap of {node.attributes.name}", advice="Use a Python loop for that part.")
    results = tuple(((size, *shape), dtype) for shape, dtype in node.attributes.results)
    return calls.call("host", all_stacked(node, operands, size), node.attributes._replace(results=results))
