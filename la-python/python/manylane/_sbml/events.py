"""SBML's events, as those of a model file that cascade."""

import libsbml

from . import terms
from .mathml import Scope
from .model_file import Event, Moment
from .quantities import Quantities
from .roles import math_of
from .terms import Term


def add_all(quantities: Quantities) -> None:
    for event in quantities.roles.events:
        label = f"the event `{event.getId()}`" if event.isSetId() else f"the event on line {event.getLine()}"
        # COPASI writes a delay of 0 for an event that has none.
        delay = math_of(event.getDelay())
        if delay is not None and not (delay.isNumber() and delay.getValue() == 0):
            raise ValueError(f"{label} has a delay, and delays are not supported")
        if math_of(event.getPriority()) is not None:
            raise ValueError(f"{label} has a priority, and priorities are not supported")
        if assignments := quantities.roles.assignments_of(event):
            quantities.file.events.append(_lower(quantities, event, assignments, label))


def _lower(quantities: Quantities, event: libsbml.Event, assignments: dict[str, libsbml.ASTNode], label: str) -> Event:
    # Level 2 has no attributes for these choices, or has them as optional.
    trigger, is_level_3 = event.getTrigger(), event.getLevel() >= 3
    remember: dict[str, Term] = {}
    assign: dict[str, Term] = {}
    for identifier, tree in assignments.items():
        value, species = quantities.formula(tree, Moment.ANY), quantities.species.get(identifier)
        if event.getUseValuesFromTriggerTime() and value.uses:
            name = f"new({identifier})"
            remember[name], value = value, terms.name(name)
        if species is not None and species.size is not None and species.held != species.meant:
            value = terms.multiply(value, terms.name(species.size))
        assign[quantities.held(identifier)] = value
    return Event(
        when=_test(quantities, trigger.getMath(), label),
        at_start=is_level_3 and not trigger.getInitialValue(),
        persistent=not is_level_3 or trigger.getPersistent(),
        remember=remember,
        assign=assign | _dilutions(quantities, assign, label),
    )


def _test(quantities: Quantities, tree: libsbml.ASTNode, label: str) -> Term:
    file = quantities.file
    equated: list[Term] = []
    test = quantities.translator.term(tree, Scope(Moment.ANY, quantities.names, equated=equated))
    for name in sorted(file.reached((name for side in equated for name in side.follows), continuously=True)):
        if name == "t" or (name in file.states and file.states[name].rate is not None):
            raise ValueError(
                f"the trigger of {label} tests {'the time' if name == 't' else f'`{name}`'} for equality, which is not "
                "supported: that holds for an instant only, which simulators see or miss by chance. Write >= or <="
            )
    return test


def _dilutions(quantities: Quantities, assign: dict[str, Term], label: str) -> dict[str, Term]:
    """Resizing a compartment keeps the amounts in it, so the concentrations that are states must change."""
    file, changed = quantities.file, {}
    for identifier, species in quantities.species.items():
        if species.size is None or species.held != species.concentration or identifier not in quantities.roles.rates:
            continue
        if species.size in assign:
            amount = terms.multiply(assign.get(species.held, terms.name(species.held)), terms.name(species.size))
            changed[species.held] = terms.divide(amount, assign[species.size])
        elif file.reached([species.size]) & assign.keys():
            raise ValueError(
                f"{label} resizes `{species.size}` through a rule, while the concentration of `{identifier}` in it has "
                "a rate rule: that is not supported"
            )
    return changed
