"""What decides each quantity of an SBML model: a rule, reactions, events, or only its initial value."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import libsbml

from .mathml import names_in

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Participation(NamedTuple):
    reaction: libsbml.Reaction
    reference: libsbml.SpeciesReference
    is_product: bool


def participations(model: libsbml.Model) -> Iterator[Participation]:
    for reaction in model.getListOfReactions():
        for k in range(reaction.getNumReactants()):
            yield Participation(reaction, reaction.getReactant(k), is_product=False)
        for k in range(reaction.getNumProducts()):
            yield Participation(reaction, reaction.getProduct(k), is_product=True)


def math_of(element: libsbml.SBase | None) -> libsbml.ASTNode | None:
    """Level 3 lets any element go without its mathematics, and it then has no effect."""
    return None if element is None else element.getMath()


def checked_id(element: libsbml.SBase) -> str:
    identifier: str = element.getId()
    if not IDENTIFIER.fullmatch(identifier):
        raise ValueError(f"line {element.getLine()}: {identifier!r} is not a valid id")
    return identifier


class Roles:
    def __init__(self, model: libsbml.Model) -> None:
        every = list(participations(model))
        self.species = {species.getId(): species for species in model.getListOfSpecies()}
        self.reactions = {reaction.getId(): reaction for reaction in model.getListOfReactions()}
        # All that has a value of its own, by id.
        self.quantities: dict[str, libsbml.SBase] = {}
        named_references = [one.reference for one in every if one.reference.isSetId()]
        lists = model.getListOfParameters(), model.getListOfCompartments(), model.getListOfSpecies()
        for element in [*lists[0], *lists[1], *lists[2], *named_references]:
            identifier = checked_id(element)
            if identifier in self.quantities or identifier in self.reactions:
                raise ValueError(f"two elements have the id `{identifier}`")
            self.quantities[identifier] = element
        if len({checked_id(reaction) for reaction in self.reactions.values()}) < model.getNumReactions():
            raise ValueError("two reactions have the same id")

        rules = [rule for rule in model.getListOfRules() if rule.isSetMath()]
        self.assigned = self._by_target((rule.getVariable(), rule) for rule in rules if rule.isAssignment())
        self.rates = self._by_target((rule.getVariable(), rule) for rule in rules if rule.isRate())
        self.initial = self._by_target((one.getSymbol(), one) for one in model.getListOfInitialAssignments())
        for reference in named_references:
            if reference.isSetStoichiometryMath():
                self.assigned |= self._by_target([(reference.getId(), reference.getStoichiometryMath())])
        self.events = [event for event in model.getListOfEvents() if math_of(event.getTrigger()) is not None]
        self.set_by_events = {target for event in self.events for target in self.assignments_of(event)}
        # The part that reactions play for each species that they change.
        self.reacting: dict[str, list[Participation]] = {}
        for one in every:
            species = self.species.get(one.reference.getSpecies())
            if species is None:
                raise ValueError(f"the reaction `{one.reaction.getId()}` has no species `{one.reference.getSpecies()}`")
            if not (species.getBoundaryCondition() or species.getConstant()):
                self.reacting.setdefault(species.getId(), []).append(one)
        self._refuse_conflicts()
        # Each algebraic rule, under one of the quantities that those rules decide together.
        self.algebraic = self._pair_with_unknowns([rule.getMath() for rule in rules if rule.isAlgebraic()])

    def assignments_of(self, event: libsbml.Event) -> dict[str, libsbml.ASTNode]:
        return self._by_target((one.getVariable(), one) for one in event.getListOfEventAssignments())

    def is_state(self, identifier: str) -> bool:
        return self.is_changed_directly(identifier) or identifier in self.algebraic

    def may_change(self, identifier: str) -> bool:
        return identifier in self.assigned or self.is_state(identifier)

    def _by_target(self, elements: Iterable[tuple[str, libsbml.SBase]]) -> dict[str, libsbml.ASTNode]:
        found = {}
        for target, element in elements:
            if not element.isSetMath():
                continue
            if target not in self.quantities:
                raise ValueError(f"line {element.getLine()}: {target!r} is given a value, but is not defined")
            if target in found:
                raise ValueError(f"line {element.getLine()}: `{target}` is given a value twice")
            found[target] = element.getMath()
        return found

    def _refuse_conflicts(self) -> None:
        for target in self.assigned:
            if self.is_changed_directly(target) or target in self.initial:
                raise ValueError(f"`{target}` has an assignment rule, so nothing else may set or change it")
        for target in self.rates:
            if target in self.reacting:
                raise ValueError(f"`{target}` has a rate rule and is changed by reactions too")

    def is_changed_directly(self, identifier: str) -> bool:
        return identifier in self.rates or identifier in self.reacting or identifier in self.set_by_events

    def _pair_with_unknowns(self, rules: list[libsbml.ASTNode]) -> dict[str, libsbml.ASTNode]:
        """The solver meets all constraints at once, so it does not matter which rule goes with which unknown."""
        used: set[str] = set()
        pending = list(rules)
        while pending:
            for identifier in set(names_in(pending.pop())) - used:
                used.add(identifier)
                reaction = self.reactions.get(identifier)
                tree = self.assigned.get(identifier) if reaction is None else math_of(reaction.getKineticLaw())
                pending += [] if tree is None else [tree]
        free = used - self.assigned.keys()
        unknowns = [
            identifier
            for identifier, element in self.quantities.items()
            if identifier in free and not element.getConstant() and not self.is_changed_directly(identifier)
        ]
        if len(unknowns) != len(rules):
            raise ValueError(
                f"its {len(rules)} algebraic rules are supported only if they have as many unknowns that nothing else "
                f"changes, and they have {', '.join(f'`{unknown}`' for unknown in unknowns) or 'none'}"
            )
        return dict(zip(unknowns, rules, strict=True))
