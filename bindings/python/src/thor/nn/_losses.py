"""Losses. `reduction` is `"mean"`, `"sum"` or `"none"`, as in PyTorch."""

from __future__ import annotations

from typing import Any

from thor._array import operands as convert
from thor._array.tensor import Tensor
from thor._dtypes import INT64, DType, is_integer
from thor._errors import describe, entry_point, listing
from thor._ops.elementwise import abs, clip, exp, isinf, log, log1p, logaddexp, maximum, where
from thor._ops.indexing import take_along_axis
from thor._ops.views import moveaxis
from thor.nn._precision import as_constant, rounded, widened
from thor.nn._softmax import largest

#: PyTorch's bound on the logarithms in `binary_cross_entropy`.
_LEAST_LOG = -100.0
_LEAST_INVERTIBLE = 1e-37


def _reduced(name: str, losses: Any, reduction: str, dtype: DType, weights: Any = None) -> Tensor:
    """A mean divides by the sum of `weights`, if there are any."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"{name}: reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")
    if reduction == "mean":
        return rounded(losses.mean() if weights is None else losses.sum() / weights.sum(), dtype)
    return rounded(losses.sum() if reduction == "sum" else losses, dtype)


def _pair(name: str, x: Any, target: Any, *others: Any) -> tuple[DType, list[Any]]:
    dtype, operands = widened(name, x, target, *others)
    if convert.broadcast_shapes([operands[0].shape, operands[1].shape]) != operands[0].shape:
        raise ValueError(f"{name}: the input and the target are {listing([x, target])}. Reshape one like the other.")
    return dtype, operands


def _times(weight: Any, logarithm: Any) -> Any:
    """`weight * logarithm`, where zero times infinity is zero."""
    return weight * where((weight == 0) & isinf(logarithm), 0, logarithm)


class _Classes:
    """The arguments of a classification, with the classes along the last axis of `scores`."""

    def __init__(self, name: str, scores: Any, target: Any, weight: Any, axis: int, ignore_index: int) -> None:
        scores, target = convert.as_tensor(scores, name), convert.as_tensor(target, name)
        axis = convert.as_axis(axis, scores.ndim, name, scores)
        self.has_labels = is_integer(target.dtype) and target.shape == scores.shape[:axis] + scores.shape[axis + 1 :]
        if not self.has_labels and (target.shape != scores.shape or name == "nll_loss"):
            raise ValueError(
                f"{name}: the target, {describe(target)}, does not fit {describe(scores)} with its classes along axis "
                f"{axis}. Labels are integers, and lack that axis."
            )
        self.dtype, (scores, self.weight) = widened(name, scores, weight)
        self.scores = moveaxis(scores, axis, -1)
        self.count = scores.shape[axis]
        if weight is not None and self.weight.shape != (self.count,):
            raise ValueError(f"{name}: weight is {describe(weight)}, but there are {self.count} classes.")
        if not self.has_labels:
            self.probabilities = moveaxis(target, axis, -1).astype(scores.dtype)
            return
        labels = target.astype(INT64)
        self.is_counted = labels != ignore_index
        # A negative label must be out of range, and not count from the end.
        self.labels = where(self.is_counted, where(labels < 0, labels - self.count, labels), 0)
        self.label_weights = where(self.is_counted, 1 if weight is None else self.weight[self.labels], 0).astype(
            scores.dtype
        )

    def picked(self, scores: Any) -> Any:
        return take_along_axis(scores, self.labels[..., None], -1)[..., 0]

    def weighted(self, scores: Any) -> Any:
        return scores if self.weight is None else scores * self.weight


@entry_point
def cross_entropy(
    logits: Any,
    target: Any,
    /,
    weight: Any = None,
    *,
    axis: int = -1,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The negative log of the probability that `softmax(logits, axis)` gives to `target`.

    `target` holds integer labels, and lacks `axis`, or else it holds probabilities and is shaped like `logits`.
    `weight` has one element for each class. A label that equals `ignore_index` counts for nothing.
    """
    smoothing = float(label_smoothing)
    if not 0 <= smoothing <= 1:
        raise ValueError(f"cross_entropy: label_smoothing must be from 0 to 1, not {smoothing}.")
    task = _Classes("cross_entropy", logits, target, weight, axis, ignore_index)
    shift = largest(task.scores, -1)
    normalizer: Any = log(exp(task.scores - shift).sum(-1, keepdims=True))
    surprises = normalizer - (task.scores - shift)
    if not task.has_labels:
        probabilities = (
            task.probabilities * (1 - smoothing) + smoothing / task.count if smoothing else task.probabilities
        )
        return _reduced("cross_entropy", _times(task.weighted(probabilities), surprises).sum(-1), reduction, task.dtype)
    losses = task.label_weights * (normalizer[..., 0] - (task.picked(task.scores) - shift[..., 0]))
    if smoothing:
        losses = (1 - smoothing) * losses + smoothing * task.weighted(surprises).mean(-1)
    return _reduced("cross_entropy", where(task.is_counted, losses, 0), reduction, task.dtype, task.label_weights)


@entry_point
def nll_loss(
    log_probabilities: Any,
    labels: Any,
    /,
    weight: Any = None,
    *,
    axis: int = -1,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` of what `log_softmax` has been applied to already."""
    task = _Classes("nll_loss", log_probabilities, labels, weight, axis, ignore_index)
    losses = where(task.is_counted, -task.label_weights * task.picked(task.scores), 0)
    return _reduced("nll_loss", losses, reduction, task.dtype, task.label_weights)


@entry_point
def binary_cross_entropy(probabilities: Any, target: Any, /, weight: Any = None, *, reduction: str = "mean") -> Tensor:
    """`-(target * log(p) + (1 - target) * log(1 - p))`. No logarithm counts as less than -100."""
    name = "binary_cross_entropy"
    dtype, (p, target, weight) = _pair(name, probabilities, target, weight)
    p = where((p < _LEAST_INVERTIBLE) | (p == 1), as_constant(p), p)  # The slopes there would be infinite.
    log_p, log_not_p = maximum(log(p), _LEAST_LOG), maximum(log1p(-p), _LEAST_LOG)
    losses = -(target * log_p + (1 - target) * log_not_p)
    return _reduced(name, losses if weight is None else losses * weight, reduction, dtype)


@entry_point
def binary_cross_entropy_with_logits(
    logits: Any, target: Any, /, weight: Any = None, *, pos_weight: Any = None, reduction: str = "mean"
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(logits)`, unrounded. `pos_weight` scales the term for a target of 1."""
    name = "binary_cross_entropy_with_logits"
    dtype, (x, target, weight, pos_weight) = _pair(name, logits, target, weight, pos_weight)
    positive = target if pos_weight is None else target * pos_weight
    losses = _times(positive, logaddexp(-x, 0)) + _times(1 - target, logaddexp(x, 0))
    return _reduced(name, losses if weight is None else losses * weight, reduction, dtype)


@entry_point
def kl_div(log_probabilities: Any, target: Any, /, *, reduction: str = "mean") -> Tensor:
    """`target * (log(target) - log_probabilities)`. `reduction="batchmean"` divides the sum by the first extent."""
    dtype, (x, target) = _pair("kl_div", log_probabilities, target)
    losses = target * log(where(target == 0, 1, target)) - _times(target, x)
    if reduction == "batchmean":
        return rounded(losses.sum() / (x.shape[0] if x.ndim else 1), dtype)
    return _reduced("kl_div", losses, reduction, dtype)


@entry_point
def mse_loss(x: Any, target: Any, /, *, reduction: str = "mean") -> Tensor:
    """`(x - target) ** 2`."""
    dtype, (x, target) = _pair("mse_loss", x, target)
    return _reduced("mse_loss", (x - target) ** 2, reduction, dtype)


@entry_point
def l1_loss(x: Any, target: Any, /, *, reduction: str = "mean") -> Tensor:
    """`abs(x - target)`."""
    dtype, (x, target) = _pair("l1_loss", x, target)
    return _reduced("l1_loss", abs(x - target), reduction, dtype)


@entry_point
def huber_loss(x: Any, target: Any, /, *, delta: float = 1.0, reduction: str = "mean") -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line beyond."""
    limit = float(delta)
    if not limit > 0:
        raise ValueError(f"huber_loss: delta must be positive, not {limit}.")
    dtype, (x, target) = _pair("huber_loss", x, target)
    error = x - target
    near = clip(error, -limit, limit)
    return _reduced("huber_loss", near * (error - 0.5 * near), reduction, dtype)
