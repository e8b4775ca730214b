"""Products of matrices and vectors."""

from __future__ import annotations

from thor._torch.aten.table import Call, translates
from thor._torch.aten.value import Value, contract


def _enter(name: str, adding: str, left: str, right: str, result: str) -> None:
    @translates(name)
    def multiply(call: Call, x: Value, y: Value) -> Value:
        return contract(x.to(call.dtype), left, y.to(call.dtype), right, result)

    @translates(adding)
    def multiply_and_add(call: Call, addend: Value, x: Value, y: Value, beta: float, alpha: float) -> Value:
        product, addend = multiply(call, x, y).to(call.wide), addend.to(call.wide)
        product = product if alpha == 1 else product * alpha
        return product if beta == 0 else product + (addend if beta == 1 else addend * beta)


_enter("mm _int_mm", "addmm", "ik", "kj", "ij")
_enter("bmm", "baddbmm", "bik", "bkj", "bij")
_enter("mv", "addmv", "ik", "k", "i")
_enter("dot vdot", "", "k", "k", "")
_enter("", "addbmm", "bik", "bkj", "ij")
