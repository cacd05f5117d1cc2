"""Gives each quantity and reaction of an SBML model its place in a model file."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import libsbml

from .._model import RENAMED
from . import terms
from .mathml import Scope, Translator
from .model_file import ModelFile, Moment, Recipe, State, initial
from .roles import Participation, Roles, checked_id, math_of
from .terms import Term


def own_name(identifier: str) -> str:
    return RENAMED.get(identifier, identifier)


@dataclass(frozen=True)
class Species:
    """The names in the model file that belong to a species."""

    amount: str
    concentration: str
    # That of its compartment, or `None` if that is a point.
    size: str | None
    # The one of the first two that its id means in SBML's formulas.
    meant: str
    # The one that is stored or assigned. The other follows from it.
    held: str


class Quantities:
    def __init__(self, model: libsbml.Model) -> None:
        self.model, self.roles, self.file = model, Roles(model), ModelFile()
        self.translator = Translator(model, self.file, self._rate_of)
        self.species = {identifier: self._name_species(one) for identifier, one in self.roles.species.items()}
        # The name in the model file of what each id means.
        self.names = {one: own_name(one) for one in [*self.roles.quantities, *self.roles.reactions]}
        self.names |= {identifier: species.meant for identifier, species in self.species.items()}
        self._identifiers = {name: identifier for identifier, name in self.names.items()}

        for identifier, element in self.roles.quantities.items():
            if identifier in self.species:
                self._declare_species(identifier, element)
            else:
                self._declare(identifier, self.names[identifier], _stated_value(element))
        for reaction in self.roles.reactions.values():
            self._declare_reaction(reaction)
        for identifier in filter(self.roles.is_state, self.roles.quantities):
            self._add_state(identifier)

    def held(self, identifier: str) -> str:
        return self.species[identifier].held if identifier in self.species else self.names[identifier]

    def formula(self, tree: libsbml.ASTNode, moment: Moment, names: Mapping[str, str] | None = None) -> Term:
        return self.translator.term(tree, Scope(moment, names or self.names))

    def default_outputs(self) -> list[list[str]]:
        """The concentrations of the floating species, or failing those whatever changes, or else everything.

        Each comes with the names to fall back on if it has no value.
        """
        roles = self.roles
        floating = [identifier for identifier, one in roles.species.items() if not one.getBoundaryCondition()]
        chosen = floating or list(filter(roles.may_change, roles.quantities)) or list(roles.quantities)
        return [
            [self.species[one].concentration, self.species[one].amount] if one in self.species else [self.names[one]]
            for one in chosen
        ]

    def _name_species(self, species: libsbml.Species) -> Species:
        identifier, place = species.getId(), species.getCompartment()
        compartment = self.roles.quantities.get(place)
        if not isinstance(compartment, libsbml.Compartment):
            raise ValueError(f"the species `{identifier}` is in the compartment {place!r}, which is not defined")
        amount, concentration = own_name(identifier), f"[{identifier}]"
        is_flat = compartment.getSpatialDimensionsAsDouble() == 0
        has_size = compartment.isSetSize() or self.roles.may_change(place) or place in self.roles.initial
        meant = amount if is_flat or species.getHasOnlySubstanceUnits() else concentration
        has_rule = any(identifier in kind for kind in (self.roles.assigned, self.roles.rates, self.roles.algebraic))
        # Unless a rule says otherwise, it is the amount that stays as it is while a compartment changes.
        held = amount if self.roles.may_change(place) and not has_rule else meant
        return Species(amount, concentration, None if is_flat and not has_size else own_name(place), meant, held)

    def _declare(self, identifier: str, name: str, stated: float | None) -> None:
        """Declares what is not a species. `stated` is the value of its attribute."""
        if identifier in self.roles.assigned:
            self.file.add_definition(name, partial(self.formula, self.roles.assigned[identifier]))
        else:
            self._declare_start(identifier, initial(name) if self.roles.is_state(identifier) else name, stated)

    def _declare_start(self, identifier: str, name: str, stated: float | None) -> None:
        tree = self.roles.initial.get(identifier)
        if identifier in self.roles.algebraic:
            error = (
                f"an initial value depends on `{identifier}`, which an algebraic rule decides: that is not supported"
            )
            self.file.add_unknown(name, error)
        elif tree is not None and not tree.isNumber():
            self.file.add_constant(name, partial(self.formula, tree))
        elif (value := stated if tree is None else self.formula(tree, Moment.START).value) is not None:
            self.file.add_parameter(name, value)
        else:
            self.file.add_unknown(name, f"`{identifier}` has no value, and no rule or initial assignment gives it one")

    def _declare_species(self, identifier: str, element: libsbml.Species) -> None:
        species, roles = self.species[identifier], self.roles
        stated = _stated_value(element)
        given = species.amount if element.isSetInitialAmount() else species.concentration
        if stated is None or any(identifier in kind for kind in (roles.assigned, roles.initial, roles.algebraic)):
            given = species.meant

        def from_other_unit(name: str) -> Recipe:
            return partial(self._convert, species, name)

        def other(name: str) -> str:
            return species.amount if name == species.concentration else species.concentration

        if identifier in roles.assigned or not (
            roles.is_state(identifier) or roles.may_change(element.getCompartment())
        ):
            self._declare(identifier, given, stated)
            self.file.add_definition(other(given), from_other_unit(other(given)))
            return
        start = initial(species.held) if roles.is_state(identifier) else species.held
        if given == species.held:
            self._declare_start(identifier, start, stated)
        else:
            self._declare_start(identifier, initial(given), stated)
            self.file.add_constant(start, from_other_unit(species.held))
        self.file.add_definition(other(species.held), from_other_unit(other(species.held)))

    def _convert(self, species: Species, wanted: str, moment: Moment) -> Term:
        """The amount from the concentration, or the other way about."""
        size = terms.ONE if species.size is None else self.file.value(species.size, moment)
        if wanted == species.amount:
            return terms.multiply(self.file.value(species.concentration, moment), size)
        return terms.divide(self.file.value(species.amount, moment), size)

    def _declare_reaction(self, reaction: libsbml.Reaction) -> None:
        identifier, law = reaction.getId(), reaction.getKineticLaw()
        if reaction.isSetFast() and reaction.getFast():
            raise ValueError(f"the reaction `{identifier}` is fast, and fast reactions are not supported")
        if law is None:
            self.file.add_unknown(own_name(identifier), f"the reaction `{identifier}` has no kinetic law")
            return
        local: dict[str, str] = {}
        for parameter in map(law.getParameter, range(law.getNumParameters())):
            name = f"{identifier}.{checked_id(parameter)}"
            if parameter.getId() in local:
                raise ValueError(f"the local parameter `{name}` is defined twice")
            local[parameter.getId()] = name
            if parameter.isSetValue():
                self.file.add_parameter(name, parameter.getValue())
            else:
                self.file.add_unknown(name, f"the local parameter `{name}` has no value")
        tree = math_of(law)
        rate = partial(self.formula, tree, names=ChainMap(local, self.names) if local else None)
        self.file.add_definition(own_name(identifier), (lambda _: terms.ZERO) if tree is None else rate)

    def _add_state(self, identifier: str) -> None:
        if identifier in self.roles.algebraic:
            state = State(self.formula(self.roles.algebraic[identifier], Moment.ANY), self._guess(identifier))
        else:
            state = State(self._rate_of_held(identifier, Moment.ANY))
        self.file.states[self.held(identifier)] = state

    def _guess(self, identifier: str) -> Term:
        """Where the search for the unknown of an algebraic rule begins, which decides among several roots."""
        if identifier in self.roles.initial:
            return self.formula(self.roles.initial[identifier], Moment.START)
        element, species = self.roles.quantities[identifier], self.species.get(identifier)
        stated = _stated_value(element)
        guess = terms.ONE if stated is None else terms.number(stated)
        if stated is None or species is None or species.size is None:
            return guess
        if element.isSetInitialAmount() == (species.held == species.amount):
            return guess
        size = self.file.value(species.size, Moment.START)
        return terms.divide(guess, size) if element.isSetInitialAmount() else terms.multiply(guess, size)

    def _rate_of_held(self, identifier: str, moment: Moment) -> Term | None:
        if identifier in self.roles.rates:
            return self.formula(self.roles.rates[identifier], moment)
        if identifier not in self.roles.reacting:
            return None
        parts = [(one.is_product, self._flux(one, moment)) for one in self.roles.reacting[identifier]]
        factors = [terms.signed_sum(parts)]
        if conversion := self.roles.species[identifier].getConversionFactor() or self.model.getConversionFactor():
            if conversion not in self.roles.quantities:
                raise ValueError(f"the conversion factor {conversion!r} is not defined")
            factors.append(self.file.value(self.names[conversion], moment))
        species = self.species[identifier]
        if species.held == species.concentration and species.size is not None:
            # The reciprocal is shared by all species of the compartment, and by all stages of a step.
            factors.append(terms.divide(terms.ONE, self.file.value(species.size, moment)))
        return terms.multiply(*factors)

    def _flux(self, participation: Participation, moment: Moment) -> Term:
        reaction, reference = participation.reaction.getId(), participation.reference
        if reference.isSetId():
            count = self.file.value(self.names[reference.getId()], moment)
        elif (tree := math_of(reference.getStoichiometryMath())) is not None:
            count = self.formula(tree, moment)
        elif (stated := _stated_value(reference)) is not None:
            count = terms.number(stated)
        else:
            raise ValueError(f"`{reference.getSpecies()}` has no stoichiometry in the reaction `{reaction}`")
        return terms.multiply(count, self.file.value(own_name(reaction), moment))

    def _rate_of(self, name: str, moment: Moment) -> Term:
        """SBML's `rateOf`. It is a definition of its own, so that a rate that depends on itself is a cycle."""
        if self.file.is_constant(name):
            return terms.ZERO
        identifier = self._identifiers.get(name)
        if identifier not in self.roles.quantities or identifier in self.roles.assigned | self.roles.algebraic:
            raise ValueError(f"`rateOf` cannot take `{identifier or name}`, since a formula decides its value")
        self.file.add_definition(f"rateOf({name})", partial(self._rate_of_meant, identifier))
        return self.file.value(f"rateOf({name})", moment)

    def _rate_of_meant(self, identifier: str, moment: Moment) -> Term:
        rate, species = self._rate_of_held(identifier, moment) or terms.ZERO, self.species.get(identifier)
        if species is None or species.size is None or species.held == species.meant:
            return rate
        dilution = terms.multiply(self.file.value(species.concentration, moment), self._rate_of(species.size, moment))
        return terms.divide(terms.subtract(rate, dilution), self.file.value(species.size, moment))


def _stated_value(element: libsbml.SBase) -> float | None:
    """The value that its attributes give it, if any."""
    if isinstance(element, libsbml.Species):
        is_set = element.isSetInitialAmount() or element.isSetInitialConcentration()
        value = element.getInitialAmount() if element.isSetInitialAmount() else element.getInitialConcentration()
    elif isinstance(element, libsbml.Compartment):
        is_set, value = element.isSetSize() or element.getLevel() == 1, element.getSize()
    elif isinstance(element, libsbml.SpeciesReference):
        is_set = element.isSetStoichiometry() or element.getLevel() < 3
        value = element.getStoichiometry() / element.getDenominator()
    else:
        is_set, value = element.isSetValue(), element.getValue()
    return float(value) if is_set else None
