"""Named expressions, which are compiled and saved together."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from thor.physical import _json
from thor.physical._arguments import each, instance
from thor.physical._devices import find_gpu
from thor.physical._equation import FusedEquation
from thor.physical._operands import Operand, as_term
from thor.physical._terms import Term, inputs_of, limit_conditionals, merged, results_of, term
from thor.physical._unsupported import lacks, refuse


class Outputs:
    """Expressions by name. `Expression.outputs` makes one."""

    def __init__(self, terms: Mapping[str, Term]) -> None:
        if not terms or "" in terms:
            raise RuntimeError("outputs: needs at least one output, and no name may be empty.")
        self._terms = dict(zip(terms, merged(list(terms.values())), strict=True))
        self._inputs = inputs_of(self._terms.values())

    def output_names(self) -> list[str]:
        """The names, in order."""
        return list(self._terms)

    def compile(self, device_num: int = 0) -> FusedEquation:
        """An equation for tensors on the CPU or on that GPU."""
        find_gpu(device_num)
        limit_conditionals(self._terms.values())
        return FusedEquation(self._terms, self._inputs, int(device_num))

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return json.dumps(_json.document_of(self._terms))

    @staticmethod
    def from_json(
        payload: str,
        allow_unsafe_loaded_cuda_kernel_source: bool = False,
        trusted_cuda_kernel_public_key: str = "",
        trusted_cuda_kernel_source_decryption_key: str = "",
    ) -> Outputs:
        """Reads what `to_json` wrote. A payload never holds code, so the other arguments must keep their defaults."""
        if (
            allow_unsafe_loaded_cuda_kernel_source
            or trusted_cuda_kernel_public_key
            or trusted_cuda_kernel_source_decryption_key
        ):
            refuse("saved kernel source (allow_unsafe_loaded_cuda_kernel_source and the trusted_cuda_kernel keys)")
        return Outputs(_json.parse(payload))

    @staticmethod
    def if_else(predicate: Operand, then_outputs: Outputs, else_outputs: Outputs) -> Outputs:
        """The outputs of one branch, chosen by a single bool. The other branch does not run."""
        first, second = instance(Outputs)("then_outputs", then_outputs), instance(Outputs)("else_outputs", else_outputs)
        names = first.output_names()
        if names != second.output_names():
            raise RuntimeError(
                f"Branches must have the same output names in the same order, not {names} and {second.output_names()}."
            )
        call = term("conditional", as_term(predicate), *first._terms.values(), *second._terms.values())
        return Outputs(dict(zip(names, results_of(call, len(names)), strict=True)))

    conditional = if_else

    @staticmethod
    def if_elif_else(
        predicate: Operand,
        then_outputs: Outputs,
        elif_branches: Sequence[tuple[Operand, Outputs]],
        else_outputs: Outputs,
    ) -> Outputs:
        """The outputs of the first branch whose predicate is true. `elif_branches` are `(predicate, outputs)` pairs."""
        branches = each(each(lambda _, item: item))("elif_branches", elif_branches)
        if not branches or any(len(branch) != 2 for branch in branches):
            raise RuntimeError("if_elif_else: needs at least one elif branch, each a (predicate, outputs) pair.")
        for condition, outputs in reversed([(predicate, then_outputs), *branches]):
            else_outputs = Outputs.if_else(condition, outputs, else_outputs)
        return else_outputs


@lacks(
    *("cuda_kernel_sources", "cuda_kernel_source_info", "cuda_kernel_source_info_json"),
    *("cuda_kernel_signing_public_keys", "cuda_kernel_out_of_band_keys"),
    "allow_unsafe_loaded_cuda_kernel_source_compilation",
)
class ExpressionDefinition:
    """Outputs as they are stored."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs = instance(Outputs)("outputs", outputs)

    @staticmethod
    def from_outputs(outputs: Outputs) -> ExpressionDefinition:
        """The definition of `outputs`."""
        return ExpressionDefinition(outputs)

    @staticmethod
    def from_json(payload: str, *options: Any, **keywords: Any) -> ExpressionDefinition:
        """Reads what `to_json` wrote, as `Outputs.from_json` does."""
        return ExpressionDefinition(Outputs.from_json(payload, *options, **keywords))

    def to_json(self) -> str:
        """The text that `from_json` reads."""
        return self._outputs.to_json()

    @property
    def expected_input_names(self) -> list[str]:
        """The names of its inputs and run-time scalars, in the order of first use."""
        return list(self._outputs._inputs)

    @property
    def expected_output_names(self) -> list[str]:
        """The names of its outputs."""
        return self._outputs.output_names()

    @property
    def canonical_hash(self) -> str:
        """A checksum of its graph."""
        return str(_json.document_of(self._outputs._terms)["canonical_hash"])

    @property
    def has_cuda_kernel_expressions(self) -> bool:
        """Always false, since expressions hold no code."""
        return False
