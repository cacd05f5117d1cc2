"""Formulas of a model file, as text that knows where it needs brackets and which names it uses."""

import math
import re
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

PLAIN_NAME = re.compile(r"(?!(and|or|not)\Z)[A-Za-z_][A-Za-z0-9_.]*")
NO_NAMES: frozenset[str] = frozenset()


class Binding(IntEnum):
    """How tightly the outermost operation holds its operands. Up to `COMPARISON`, the value is true or false."""

    LOGIC = 0
    COMPARISON = 1
    SUM = 2
    PRODUCT = 3
    POWER = 4
    ATOM = 5


class Term(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM
    uses: frozenset[str] = NO_NAMES
    # The names that it follows continuously, rather than by jumps through a test or a rounding.
    follows: frozenset[str] = NO_NAMES
    depth: int = 0
    # Set if it is a plain number.
    value: float | None = None

    def within(self, binding: int) -> str:
        """Its text as an operand that must bind at least this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"

    def stepwise(self) -> "Term":
        return self._replace(follows=NO_NAMES)


def number(value: float) -> Term:
    if math.isnan(value):
        return Term("0/0", Binding.PRODUCT, value=value)
    text = repr(value).removesuffix(".0").replace("inf", "1/0")
    binding = Binding.SUM if text.startswith("-") else Binding.PRODUCT if math.isinf(value) else Binding.ATOM
    return Term(text, binding, value=value)


ZERO, ONE, NAN = number(0.0), number(1.0), number(math.nan)


@lru_cache(maxsize=4096)
def name(text: str) -> Term:
    names = frozenset([text])
    return Term(text if PLAIN_NAME.fullmatch(text) else f"`{text}`", Binding.ATOM, names, names)


def _compound(text: str, binding: Binding, operands: Sequence[Term]) -> Term:
    uses = NO_NAMES.union(*[operand.uses for operand in operands])
    follows = NO_NAMES.union(*[operand.follows for operand in operands]) if binding > Binding.COMPARISON else NO_NAMES
    return Term(text, binding, uses, follows, 1 + max([operand.depth for operand in operands]))


def _chain(symbol: str, binding: Binding, operands: Sequence[Term]) -> Term:
    """Joins operands from the left."""
    if len(operands) == 1:
        return operands[0]
    texts = [operands[0].within(binding), *[operand.within(binding + 1) for operand in operands[1:]]]
    return _compound(symbol.join(texts), binding, operands)


def add(*operands: Term) -> Term:
    return _chain(" + ", Binding.SUM, operands or [ZERO])


def subtract(left: Term, right: Term) -> Term:
    return _chain(" - ", Binding.SUM, [left, right])


def signed_sum(parts: Sequence[tuple[bool, Term]]) -> Term:
    """Each part says whether it is added, rather than subtracted."""
    text = "".join((" + " if is_added else " - ") + part.within(Binding.PRODUCT) for is_added, part in parts)
    return _compound(text[3:] if parts[0][0] else "-" + text[3:], Binding.SUM, [part for _, part in parts])


def negate(operand: Term) -> Term:
    return signed_sum([(False, operand)]) if operand.value is None else number(-operand.value)


def multiply(*operands: Term) -> Term:
    return _chain("*", Binding.PRODUCT, [operand for operand in operands if operand.value != 1] or [ONE])


def divide(left: Term, right: Term) -> Term:
    return _chain("/", Binding.PRODUCT, [left, right])


def power(base: Term, exponent: Term) -> Term:
    return _compound(f"{base.within(Binding.ATOM)}^{exponent.within(Binding.ATOM)}", Binding.POWER, [base, exponent])


def call(function: str, *operands: Term) -> Term:
    return _compound(f"{function}({', '.join(operand.text for operand in operands)})", Binding.ATOM, operands)


def choose(test: Term, then: Term, otherwise: Term) -> Term:
    return call("if", test.stepwise(), then, otherwise)


def compare(symbol: str, *operands: Term) -> Term:
    """Tests each operand against the next."""
    text = f" {symbol} ".join(operand.within(Binding.SUM) for operand in operands)
    return _compound(text, Binding.COMPARISON, operands)


def truth(operand: Term) -> Term:
    """A number as a test, which holds unless the number is 0."""
    return operand if operand.binding <= Binding.COMPARISON else compare("!=", operand, ZERO)


def connect(word: str, *operands: Term) -> Term:
    """Joins tests by `and` or by `or`."""
    text = f" {word} ".join(truth(operand).within(Binding.COMPARISON) for operand in operands)
    return _compound(text, Binding.LOGIC, operands)


def opposite(operand: Term) -> Term:
    return _compound(f"not ({operand.text})", Binding.LOGIC, [operand])
