"""A model file under construction, and its text."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from . import terms
from .terms import Term

# A term beyond either size becomes a definition, which keeps formulas well within the reader's limits.
MAX_DEPTH = 50
MAX_LENGTH = 10_000
BARE_KEY = re.compile(r"[A-Za-z0-9_]+")


class Moment(Enum):
    """When a formula is evaluated."""

    START = auto()
    ANY = auto()


Recipe: TypeAlias = Callable[[Moment], Term]


@dataclass(frozen=True)
class State:
    # `None` if only events change it.
    rate: Term | None
    # Set for an algebraic state, whose `rate` is a constraint that must stay zero. The search for it begins here.
    guess: Term | None = None

    @property
    def is_algebraic(self) -> bool:
        return self.guess is not None


@dataclass(frozen=True)
class Event:
    when: Term
    at_start: bool
    persistent: bool
    remember: dict[str, Term]
    assign: dict[str, Term]


def initial(name: str) -> str:
    """The name of what `name` is at the start."""
    return f"init({name})"


class ModelFile:
    """Every name is declared first. The formulas are made afterwards, so they may use each other in any order."""

    def __init__(self) -> None:
        self.parameters: dict[str, float] = {}
        self.states: dict[str, State] = {}
        self.events: list[Event] = []
        self._definitions: dict[str, Term] = {}
        self._pending: deque[tuple[str, Callable[[], Term]]] = deque()
        # The names whose values never change, and the recipes of the definitions that may.
        self._constants: set[str] = set()
        self._recipes: dict[str, Recipe] = {}
        # The names that have no value, each with the error to give if a solution needs one.
        self._unknown: dict[str, str] = {}

    def add_parameter(self, name: str, value: float) -> None:
        self._constants.add(name)
        self.parameters[name] = value

    def add_constant(self, name: str, recipe: Recipe) -> None:
        """Adds a definition that keeps the value that it has at the start."""
        self._constants.add(name)
        self._pending.append((name, partial(recipe, Moment.START)))

    def add_definition(self, name: str, recipe: Recipe) -> None:
        if name not in self._recipes:
            self._recipes[name] = recipe
            self._pending.append((name, partial(recipe, Moment.ANY)))

    def add_unknown(self, name: str, error: str) -> None:
        self._constants.add(name)
        self._unknown[name] = error

    def is_constant(self, name: str) -> bool:
        return name in self._constants

    def value(self, name: str, moment: Moment) -> Term:
        if moment is Moment.ANY or name in self._constants:
            return terms.name(name)
        if initial(name) not in self._constants:
            self.add_constant(initial(name), self._recipes[name])
        return terms.name(initial(name))

    def shortened(self, term: Term) -> Term:
        if term.depth < MAX_DEPTH and len(term.text) < MAX_LENGTH:
            return term
        name = f"part({len(self._definitions)})"
        self._definitions[name] = term
        return terms.name(name)

    def definitions(self) -> Mapping[str, Term]:
        while self._pending:
            name, make = self._pending.popleft()
            self._definitions[name] = make()
        return self._definitions

    def reached(self, names: Iterable[str], *, continuously: bool = False) -> set[str]:
        """These names and all that they depend on through definitions."""
        definitions, found, pending = self.definitions(), set(), list(names)
        while pending:
            name = pending.pop()
            if name not in found and name in definitions:
                pending += definitions[name].follows if continuously else definitions[name].uses
            found.add(name)
        return found

    def _without_value(self) -> dict[str, str]:
        """The unknown names and the definitions that depend on them, each with its error."""
        definitions, errors = self.definitions(), dict(self._unknown)
        try:
            order = list(TopologicalSorter({name: term.uses for name, term in definitions.items()}).static_order())
        except CycleError as error:
            raise ValueError(f"its assignments form a cycle: {' → '.join(error.args[1])}") from None
        for name in order if errors else []:
            if name in definitions and (causes := definitions[name].uses & errors.keys()):
                errors[name] = errors[min(causes)]
        return errors

    def _needed(self) -> Iterator[str]:
        for name, state in self.states.items():
            yield from [initial(name)] if state.guess is None else sorted(state.guess.uses)
            yield from sorted(state.rate.uses) if state.rate else []
        for event in self.events:
            for term in (event.when, *event.remember.values(), *event.assign.values()):
                yield from sorted(term.uses)

    def text(self, choices: Iterable[Iterable[str]]) -> str:
        """Each output is the first of its `choices` that has a value."""
        errors = self._without_value()
        for name in self._needed():
            if name in errors:
                raise ValueError(errors[name])
        definitions = {name: term for name, term in self._definitions.items() if name not in errors}
        outputs = [name for names in choices for name in [name for name in names if name not in errors][:1]]
        aliases = self._aliases(definitions)
        definitions |= {name: terms.name(alias) for name, alias in aliases.items()}

        lines = [f"outputs = {json.dumps(outputs)}"] if outputs else []
        lines += ["", "[parameters]", *(f"{_key(name)} = {value!r}" for name, value in self.parameters.items())]
        lines += ["", "[definitions]", *(f'{_key(name)} = "{term.text}"' for name, term in definitions.items())]
        lines += ["", "[states]"]
        for name, state in self.states.items():
            start = terms.name(initial(name)) if state.guess is None else state.guess
            fields = _table({"start": start, "rate": state.rate} if state.rate else {"start": start})
            lines.append(f"{_key(aliases.get(name, name))} = {{ {fields}{', mass = 0' * state.is_algebraic} }}")
        if not self.states:
            lines.append('"(none)" = { start = 0 }  # A model needs a state.')
        for event in self.events:
            lines += ["", "[[events]]", "cascade = true", f'when = "{event.when.text}"']
            lines += ["at_start = true"] * event.at_start + ["persistent = false"] * (not event.persistent)
            lines += [f"remember = {{ {_table(event.remember)} }}"] if event.remember else []
            assign = {aliases.get(name, name): term for name, term in event.assign.items()}
            lines.append(f"set = {{ {_table(assign)} }}")
        return "\n".join(lines).lstrip() + "\n"

    def _aliases(self, definitions: Mapping[str, Term]) -> dict[str, str]:
        """Other names for the states whose starts other values follow.

        A caller can replace a state's start by the state's name, and those values would then be left behind.
        """
        followed: set[str] = set()
        for name, term in definitions.items():
            followed |= term.uses - {_other_unit(name)} if name.startswith("init(") else term.uses
        starts = {name: {initial(name), _other_unit(initial(name))} for name in self.states}
        return {name: f"state({name})" for name in self.states if starts[name] & followed}


def _other_unit(name: str) -> str:
    """`init(S)` for `init([S])`, and the other way about."""
    inner = name.removeprefix("init(").removesuffix(")")
    return initial(inner[1:-1] if inner.startswith("[") else f"[{inner}]")


def _key(name: str) -> str:
    return name if BARE_KEY.fullmatch(name) else json.dumps(name)


def _table(formulas: Mapping[str, Term]) -> str:
    return ", ".join(f'{_key(name)} = "{term.text}"' for name, term in formulas.items())
