"""Products of matrices and vectors."""

from __future__ import annotations

from thor._torch.aten.table import Call, Rule, translates
from thor._torch.aten.value import Value, contract


def _product(left: str, right: str, result: str) -> Rule:
    return lambda call, x, y: contract(x, left, y, right, result)


def _added_product(left: str, right: str, result: str) -> Rule:
    def rule(call: Call, addend: Value, x: Value, y: Value, beta: float, alpha: float) -> Value:
        product, addend = contract(x, left, y, right, result).to(call.wide), addend.to(call.wide)
        product = product if alpha == 1 else product * alpha
        return product if beta == 0 else product + (addend if beta == 1 else addend * beta)

    return rule


translates("dot vdot")(_product("k", "k", ""))
translates("mv")(_product("ik", "k", "i"))
translates("mm")(_product("ik", "kj", "ij"))
translates("bmm")(_product("bik", "bkj", "bij"))
translates("addmv")(_added_product("ik", "k", "i"))
translates("addmm")(_added_product("ik", "kj", "ij"))
translates("baddbmm")(_added_product("bik", "bkj", "bij"))
translates("addbmm")(_added_product("bik", "bkj", "ij"))
