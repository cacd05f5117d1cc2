"""From libSBML's trees to our formulas. Calls of the model's functions are written out."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import libsbml

from . import terms
from .model_file import ModelFile, Moment
from .operators import OPERATORS
from .terms import Term

CONSTANTS = {
    libsbml.AST_CONSTANT_E: terms.number(math.e),
    libsbml.AST_CONSTANT_PI: terms.number(math.pi),
    libsbml.AST_CONSTANT_TRUE: terms.ONE,
    libsbml.AST_CONSTANT_FALSE: terms.ZERO,
    # The value that SBML Level 3 fixes.
    libsbml.AST_NAME_AVOGADRO: terms.number(6.02214179e23),
}
# Functions that call each other could otherwise take hours to write out.
MAX_CALLS = 100_000


def children(node: libsbml.ASTNode) -> list[libsbml.ASTNode]:
    return [node.getChild(k) for k in range(node.getNumChildren())]


def names_in(tree: libsbml.ASTNode) -> Iterator[str]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if node.getType() == libsbml.AST_NAME:
            yield node.getName()
        pending += children(node)


@dataclass(frozen=True)
class Scope:
    moment: Moment
    # The name in the model file of each id.
    names: Mapping[str, str]
    # The values of the arguments of the functions that are being written out, and those functions.
    arguments: Mapping[str, Term] = field(default_factory=dict)
    callers: tuple[str, ...] = ()
    # Collects the sides of each test for equality, if they are wanted.
    equated: list[Term] | None = None


class Translator:
    def __init__(self, model: libsbml.Model, file: ModelFile, rate_of: Callable[[str, Moment], Term]) -> None:
        """`rate_of` gives the derivative by time of a name in the `file`."""
        self._functions = {function.getId(): function for function in model.getListOfFunctionDefinitions()}
        self._file, self._rate_of = file, rate_of
        self._calls = 0

    def term(self, node: libsbml.ASTNode, scope: Scope) -> Term:
        kind = node.getType()
        if kind == libsbml.AST_NAME:
            return self._value(node.getName(), scope)
        if kind in OPERATORS:
            return self._file.shortened(self._operation(node, kind, scope))
        if kind in CONSTANTS:
            return CONSTANTS[kind]
        match kind:
            case libsbml.AST_REAL_E if math.isfinite(node.getMantissa()):
                # libSBML multiplies the two parts, which rounds twice.
                digits, _, exponent = repr(node.getMantissa()).partition("e")
                return terms.number(float(f"{digits}e{int(exponent or 0) + node.getExponent()}"))
            case libsbml.AST_INTEGER | libsbml.AST_REAL | libsbml.AST_REAL_E | libsbml.AST_RATIONAL:
                return terms.number(node.getValue())
            case libsbml.AST_NAME_TIME:
                return terms.ZERO if scope.moment is Moment.START else terms.name("t")
            case libsbml.AST_FUNCTION_PIECEWISE:
                return self._piecewise([self.term(child, scope) for child in children(node)])
            case libsbml.AST_FUNCTION:
                return self._call(node, scope)
            case libsbml.AST_FUNCTION_RATE_OF:
                return self._rate(node, scope)
            case libsbml.AST_FUNCTION_DELAY:
                raise ValueError("the `delay` function is not supported")
        raise ValueError(f"the MathML element `{node.getName() or kind}` is not supported")

    def _value(self, identifier: str, scope: Scope) -> Term:
        if identifier in scope.arguments:
            return scope.arguments[identifier]
        if identifier not in scope.names:
            raise ValueError(f"a formula uses `{identifier}`, which is not defined")
        return self._file.value(scope.names[identifier], scope.moment)

    def _operation(self, node: libsbml.ASTNode, kind: int, scope: Scope) -> Term:
        nodes = children(node)
        if kind in (libsbml.AST_PLUS, libsbml.AST_TIMES):
            # libSBML reads a long sum or product as a tree that is as deep.
            while nodes and nodes[0].getType() == kind:
                nodes[:1] = children(nodes[0])
        operands, operator = [self.term(child, scope) for child in nodes], OPERATORS[kind]
        if operator.counts is not None and len(operands) not in operator.counts:
            raise ValueError(f"`{node.getName() or node.getOperatorName()}` cannot take {len(operands)} operands")
        if scope.equated is not None and kind in (libsbml.AST_RELATIONAL_EQ, libsbml.AST_RELATIONAL_NEQ):
            scope.equated.extend(operands)
        return operator.build(*operands)

    def _piecewise(self, parts: list[Term]) -> Term:
        """The parts are each value and its test, and then perhaps the value if no test holds."""
        result = parts.pop() if len(parts) % 2 else terms.NAN
        while parts:
            test, value = parts.pop(), parts.pop()
            result = self._file.shortened(terms.choose(test, value, result))
        return result

    def _call(self, node: libsbml.ASTNode, scope: Scope) -> Term:
        name, given = node.getName(), children(node)
        function = self._functions.get(name)
        if function is None or function.getBody() is None:
            raise ValueError(f"a formula calls the function `{name}`, which is not defined")
        if name in scope.callers:
            raise ValueError(f"the function `{name}` calls itself")
        if len(given) != function.getNumArguments():
            raise ValueError(f"the function `{name}` takes {function.getNumArguments()} arguments, not {len(given)}")
        self._calls += 1
        if self._calls > MAX_CALLS:
            raise ValueError(f"its formulas call functions more than {MAX_CALLS} times")
        arguments = {function.getArgument(k).getName(): self.term(value, scope) for k, value in enumerate(given)}
        return self.term(function.getBody(), replace(scope, arguments=arguments, callers=(*scope.callers, name)))

    def _rate(self, node: libsbml.ASTNode, scope: Scope) -> Term:
        # An argument of a function may stand for the name.
        operands = [self.term(child, replace(scope, moment=Moment.ANY)) for child in children(node)]
        name = next(iter(operands[0].uses), None) if len(operands) == 1 else None
        if name is None or name == "t" or operands[0] != terms.name(name):
            raise ValueError("`rateOf` takes the id of one quantity")
        if scope.moment is Moment.START and node.getChild(0).getName() in scope.arguments:
            raise ValueError("an initial value cannot use `rateOf` within a function")
        return self._rate_of(name, scope.moment)
