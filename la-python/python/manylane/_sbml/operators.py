"""What each operator of SBML's MathML is in our formulas."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import libsbml

from . import terms
from .terms import NAN, ONE, ZERO, Term, call, compare, divide, multiply


class Operator(NamedTuple):
    build: Callable[..., Term]
    # The numbers of operands that it takes, or `None` for any.
    counts: tuple[int, ...] | None = (1,)


def _minus(left: Term, right: Term | None = None) -> Term:
    return terms.negate(left) if right is None else terms.subtract(left, right)


def _root(*operands: Term) -> Term:
    *given, radicand = operands
    if not given or given[0].value == 2:
        return call("sqrt", radicand)
    degree = given[0]
    if degree.value is not None and degree.value % 2 == 1:
        # A power would have no value for a negative radicand.
        size = terms.power(call("abs", radicand), divide(ONE, degree))
        return multiply(call("sign", radicand), size)
    return terms.power(radicand, divide(ONE, degree))


def _log(*operands: Term) -> Term:
    *given, operand = operands
    if not given or given[0].value == 10:
        return call("log10", operand)
    return call("log2", operand) if given[0].value == 2 else divide(call("log", operand), call("log", given[0]))


def _floor(operand: Term) -> Term:
    return call("floor", operand).stepwise()


def _ceiling(operand: Term) -> Term:
    return call("ceil", operand).stepwise()


def _factorial(operand: Term) -> Term:
    """That of a whole number is rounded, so that it is exact."""
    gamma = call("gamma", terms.add(operand, ONE))
    return terms.choose(compare("==", operand, _floor(operand)), _floor(terms.add(gamma, terms.number(0.5))), gamma)


def _quotient(dividend: Term, divisor: Term) -> Term:
    """Rounds towards zero."""
    ratio = divide(dividend, divisor)
    return terms.choose(compare("<", ratio, ZERO), _ceiling(ratio), _floor(ratio))


def _remainder(dividend: Term, divisor: Term) -> Term:
    return terms.subtract(dividend, multiply(divisor, _quotient(dividend, divisor)))


def _relation(symbol: str, *operands: Term) -> Term:
    return compare(symbol, *operands) if len(operands) > 1 else ONE


def _connective(word: str, if_empty: Term, *operands: Term) -> Term:
    return terms.connect(word, *operands) if operands else if_empty


def _xor(*operands: Term) -> Term:
    return reduce(partial(compare, "!="), map(terms.truth, operands)) if operands else ZERO


def _extreme(function: str, *operands: Term) -> Term:
    return reduce(partial(call, function), operands) if operands else NAN


def _reciprocal_of(function: str, operand: Term) -> Term:
    return divide(ONE, call(function, operand))


def _of_reciprocal(function: str, operand: Term) -> Term:
    return call(function, divide(ONE, operand))


def _functions(build: Callable[..., Term], **ours: str) -> dict[int, Operator]:
    return {getattr(libsbml, f"AST_FUNCTION_{theirs}"): Operator(partial(build, own)) for theirs, own in ours.items()}


OPERATORS: dict[int, Operator] = {
    libsbml.AST_PLUS: Operator(terms.add, None),
    libsbml.AST_TIMES: Operator(multiply, None),
    libsbml.AST_MINUS: Operator(_minus, (1, 2)),
    libsbml.AST_DIVIDE: Operator(divide, (2,)),
    libsbml.AST_POWER: Operator(terms.power, (2,)),
    libsbml.AST_FUNCTION_POWER: Operator(terms.power, (2,)),
    libsbml.AST_FUNCTION_ROOT: Operator(_root, (1, 2)),
    libsbml.AST_FUNCTION_LOG: Operator(_log, (1, 2)),
    libsbml.AST_FUNCTION_FLOOR: Operator(_floor),
    libsbml.AST_FUNCTION_CEILING: Operator(_ceiling),
    libsbml.AST_FUNCTION_FACTORIAL: Operator(_factorial),
    libsbml.AST_FUNCTION_QUOTIENT: Operator(_quotient, (2,)),
    libsbml.AST_FUNCTION_REM: Operator(_remainder, (2,)),
    libsbml.AST_FUNCTION_MIN: Operator(partial(_extreme, "min"), None),
    libsbml.AST_FUNCTION_MAX: Operator(partial(_extreme, "max"), None),
    libsbml.AST_RELATIONAL_EQ: Operator(partial(_relation, "=="), None),
    libsbml.AST_RELATIONAL_NEQ: Operator(partial(_relation, "!="), (2,)),
    libsbml.AST_RELATIONAL_LT: Operator(partial(_relation, "<"), None),
    libsbml.AST_RELATIONAL_LEQ: Operator(partial(_relation, "<="), None),
    libsbml.AST_RELATIONAL_GT: Operator(partial(_relation, ">"), None),
    libsbml.AST_RELATIONAL_GEQ: Operator(partial(_relation, ">="), None),
    libsbml.AST_LOGICAL_AND: Operator(partial(_connective, "and", ONE), None),
    libsbml.AST_LOGICAL_OR: Operator(partial(_connective, "or", ZERO), None),
    libsbml.AST_LOGICAL_XOR: Operator(_xor, None),
    libsbml.AST_LOGICAL_NOT: Operator(terms.opposite),
    libsbml.AST_LOGICAL_IMPLIES: Operator(lambda given, then: terms.connect("or", terms.opposite(given), then), (2,)),
    **_functions(call, ABS="abs", EXP="exp", LN="log"),
    **_functions(call, SIN="sin", COS="cos", TAN="tan", SINH="sinh", COSH="cosh", TANH="tanh"),
    **_functions(call, ARCSIN="asin", ARCCOS="acos", ARCTAN="atan", ARCSINH="asinh", ARCCOSH="acosh", ARCTANH="atanh"),
    **_functions(_reciprocal_of, CSC="sin", SEC="cos", COT="tan", CSCH="sinh", SECH="cosh", COTH="tanh"),
    **_functions(_of_reciprocal, ARCCSC="asin", ARCSEC="acos", ARCCOT="atan"),
    **_functions(_of_reciprocal, ARCCSCH="asinh", ARCSECH="acosh", ARCCOTH="atanh"),
}
