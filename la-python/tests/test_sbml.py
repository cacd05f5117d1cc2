"""Small SBML documents against closed forms."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manylane as ml

libsbml = pytest.importorskip("libsbml")

T = np.array([0.0, 1.0, 2.0])
CORE = 'xmlns="http://www.sbml.org/sbml/level3/version2/core" level="3" version="2"'
COMP = 'xmlns:comp="http://www.sbml.org/sbml/level3/version1/comp/version1" comp:required="true"'
LISTS = {
    "functionDefinition": "listOfFunctionDefinitions",
    "compartment": "listOfCompartments",
    "species": "listOfSpecies",
    "parameter": "listOfParameters",
    "initialAssignment": "listOfInitialAssignments",
    "assignmentRule": "listOfRules",
    "rateRule": "listOfRules",
    "algebraicRule": "listOfRules",
    "reaction": "listOfReactions",
    "event": "listOfEvents",
    "comp:submodel": "comp:listOfSubmodels",
}


def mathml(formula: str) -> str:
    text: str = libsbml.writeMathMLToString(libsbml.parseL3Formula(formula))
    return text.partition("?>")[2]


def tag(name: str, body: str = "", /, **attributes: object) -> str:
    values = {key: str(value).lower() if isinstance(value, bool) else value for key, value in attributes.items()}
    listed = "".join(f' {key}="{value}"' for key, value in values.items() if value is not None)
    return f"<{name}{listed} >{body}</{name}>"


def parameter(name: str, value: float | None = None, constant: bool = False) -> str:
    return tag("parameter", id=name, value=value, constant=constant)


def compartment(size: float | None, **more: object) -> str:
    return tag("compartment", id="V", size=size, constant=False, **more)


def species(name: str, **more: object) -> str:
    flags = {"hasOnlySubstanceUnits": False, "boundaryCondition": False, "constant": False}
    return tag("species", id=name, compartment="V", **flags | more)


def rule(kind: str, variable: str | None, formula: str) -> str:
    return tag(f"{kind}Rule", mathml(formula), variable=variable)


def initially(symbol: str, formula: str) -> str:
    return tag("initialAssignment", mathml(formula), symbol=symbol)


def reaction(law: str, taken: str, made: str | None = None, local: str = "", **product: object) -> str:
    body = tag("listOfReactants", tag("speciesReference", species=taken, stoichiometry=1, constant=True))
    if made:
        body += tag("listOfProducts", tag("speciesReference", species=made, constant=False, **product))
    body += tag("kineticLaw", mathml(law) + (local and tag("listOfLocalParameters", local)))
    return tag("reaction", body, id="J", reversible=False)


def event(
    when: str, more: str = "", early: bool = True, initial: bool = True, persistent: bool = True, **assign: str
) -> str:
    trigger = tag("trigger", mathml(when), initialValue=initial, persistent=persistent)
    listed = "".join(tag("eventAssignment", mathml(value), variable=name) for name, value in assign.items())
    return tag("event", trigger + more + tag("listOfEventAssignments", listed), useValuesFromTriggerTime=early)


def document(*elements: str, header: str = CORE, after: str = "", **attributes: object) -> str:
    lists = dict.fromkeys(LISTS.values(), "")
    for element in elements:
        lists[LISTS[element[1:].split()[0]]] += element
    body = "\n".join(tag(name, content) for name, content in lists.items() if content)
    model = tag("model", body, id="m", **attributes)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<sbml {header}>\n{model}{after}</sbml>\n'


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def load(text: str) -> Any:
    Path("m.xml").write_text(text, encoding="utf-8")
    return ml.Model.from_sbml("m.xml")


def check(model: Any, expected: dict[str, Any], parameters: dict[str, float] | None = None) -> None:
    result = model.solve(T, parameters=parameters or {}, outputs=list(expected), rtol=1e-10, atol=1e-13, backend="cpu")
    assert result.status == 0
    for found, (name, values) in zip(result.y.T, expected.items(), strict=True):
        assert_allclose(found, np.broadcast_to(values, T.shape), rtol=1e-7, atol=1e-10, err_msg=name)


DECAY = [compartment(2), species("S", initialConcentration=3), parameter("k", 0.5, True), reaction("k*S*V", "S")]


def test_a_species_has_an_amount_and_a_concentration() -> None:
    model, left = load(document(*DECAY)), np.exp(-T / 2)
    assert list(model.outputs) == ["[S]"]
    check(model, {"[S]": 3 * left, "S": 6 * left, "J": 3 * left, "V": 2, "k": 0.5})
    check(model, {"[S]": np.exp(-T), "S": 5 * np.exp(-T)}, {"k": 1, "V": 5, "init([S])": 1})
    model.save("m.toml")
    check(ml.Model.load("m.toml"), {"S": 6 * left})


def test_local_parameters_hide_global_ones_and_can_be_swept() -> None:
    model = load(document(*DECAY[:3], reaction("k*S*V", "S", local=tag("localParameter", id="k", value=2))))
    rates = np.array([1.0, 2.0, 3.0])
    assert model.parameters["J.k"] == 2
    found = model.solve(T, parameters={"J.k": rates}, rtol=1e-9, backend="cpu").y[..., 0]
    assert_allclose(found, 3 * np.exp(-rates[:, None] * T), rtol=1e-6)


def test_initial_assignments_follow_what_is_varied_and_nothing_later() -> None:
    more = [parameter("twice"), parameter("first"), rule("assignment", "twice", "2*S + time")]
    model = load(document(*DECAY, *more, initially("first", "twice + k + rateOf(S)")))
    check(model, {"first": 5, "twice": 6 * np.exp(-T / 2) + T})
    check(model, {"first": 2 * 4 + 3 - 3 * 4}, {"init([S])": 4, "k": 3})
    assert "[S]" not in model.states, "replacing that start would leave `first` behind"


def test_a_growing_compartment_dilutes() -> None:
    members = [species("A", initialConcentration=4), species("B", initialAmount=2), parameter("slope")]
    rules = [rule("rate", "V", "1"), rule("rate", "B", "3"), rule("assignment", "slope", "rateOf(A)")]
    model, size = load(document(compartment(2), *members, *rules)), 2 + T
    check(model, {"A": 8, "[A]": 8 / size, "[B]": 1 + 3 * T, "B": (1 + 3 * T) * size, "slope": -8 / size**2})


def test_a_point_holds_amounts() -> None:
    model = load(document(compartment(None, spatialDimensions=0), species("S", initialAmount=3), reaction("S", "S")))
    check(model, {"S": 3 * np.exp(-T), "[S]": 3 * np.exp(-T)})


def test_stoichiometry_may_vary_and_is_converted() -> None:
    members = [species("A", initialAmount=9), species("B", initialAmount=0, conversionFactor="own")]
    factors = [parameter("all", 2, True), parameter("own", 10, True)]
    parts = [compartment(4), *members, *factors, reaction("1", "A", "B", id="n"), rule("assignment", "n", "2*time")]
    check(load(document(*parts, conversionFactor="all")), {"A": 9 - 2 * T, "B": 10 * T**2, "n": 2 * T})


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("-x^2 - (1 - x) - 2^-x", -9 + 2 - 1 / 8),
        ("12/(x*2)/(1/x) + (-2)^2", 10),
        ("root(3, -9*x) + root(x + 1, 16) + sqrt(12*x)", 5),
        ("log(x, 81) + log10(1000) + ln(exponentiale) + log(2, 8)", 11),
        ("quotient(-7, x) + 10*rem(-7, x)", -12),
        ("factorial(x + 2) + ceil(x/2) + floor(-x/2)", 120),
        ("max(1, x, 2) + min(x, 5, 4)", 6),
        ("xor(x > 1, x > 2, x) + 2*implies(x < 1, false) + 4*and() + 8*or() + 16*lt(1, x, 2)", 7),
        ("piecewise(1, x < 1, 2, not(x < 2), 3)", 2),
        ("arccot(x) + sech(x) + arccsc(x)", math.atan(1 / 3) + 1 / math.cosh(3) + math.asin(1 / 3)),
        ("avogadro/1e23 + pi", 6.02214179 + math.pi),
        ("f(x + 1, 2)", 8),
        ("e + t", 12),
        ("+".join(["x"] * 2000), 6000),
        ("piecewise(" + "".join(f"{k}, x == {300 - k}, " for k in range(300)) + "0)", 297),
    ],
    ids=lambda case: str(case)[:30],
)
def test_mathml(formula: str, value: float) -> None:
    function = tag("functionDefinition", mathml("lambda(y, x, y*x)"), id="f")
    given = [parameter("x", 3), parameter("e", 5), parameter("t", 7), parameter("y")]
    check(load(document(function, *given, rule("assignment", "y", formula))), {"y": value})


def test_an_algebraic_rule_decides_its_unknown() -> None:
    check(
        load(document(*DECAY, parameter("rest"), rule("algebraic", None, "rest + S - 3"))),
        {"rest": 3 - 3 * np.exp(-T / 2)},
    )


def test_the_stated_start_chooses_among_the_roots_of_an_algebraic_rule() -> None:
    two_roots = rule("algebraic", None, "(y - 0.02) * (y - 3)")
    fixed = tag("compartment", id="V", size=100, constant=True)
    check(load(document(fixed, species("y", initialAmount=2), two_roots)), {"[y]": 0.02})
    start = tag("initialAssignment", mathml("0 - 2"), symbol="y")
    check(load(document(parameter("y"), start, rule("algebraic", None, "y^2 - 4"))), {"y": -2})


def test_ids_that_model_files_reserve_can_be_asked_for() -> None:
    check(load(document(parameter("t", 4, True), parameter("pi", 3, True))), {"t": 5, "pi": 3}, {"t": 5})


def test_events_cascade_and_may_fire_at_the_start() -> None:
    counters = [parameter(name, 0) for name in ("a", "b", "begun", "never")]
    events = [event("a > 0", b="a + time"), event("time >= 1", a="5")]
    events += [event("time >= 0", initial=False, begun="1"), event("time >= 0", never="1")]
    check(load(document(*counters, *events)), {"a": [0, 5, 5], "b": [0, 6, 6], "begun": 1, "never": 0})


def test_simultaneous_events_keep_their_own_rules() -> None:
    counters, when = [parameter(name, 1) for name in ("x", "kept", "late", "dropped")], "time > 0.5 && x == 1"
    events = [event(when, x="2"), event(when, early=False, late="10*x"), event(when, persistent=False, dropped="0")]
    events += [event(when, kept="10*x")]
    model = load(document(*counters, *events))
    check(model, {"x": [1, 2, 2], "late": [1, 20, 20], "kept": [1, 10, 10], "dropped": 1})


def test_an_event_that_resizes_a_compartment_keeps_amounts() -> None:
    members = [species(name, initialConcentration=1) for name in ("A", "B", "C")]
    resize = event("time >= 1", tag("delay", mathml("0")), V="4", B="3")
    model = load(document(compartment(2), *members, rule("rate", "C", "1"), resize))
    check(model, {"[A]": [1, 0.5, 0.5], "B": [2, 6, 6], "[C]": [1, 1, 2]})


def test_an_endless_cascade_fails_its_lane() -> None:
    model = load(document(parameter("x", 1), event("x > 0", initial=False, x="-1"), event("x < 0", x="1")))
    assert model.solve(T, backend="cpu").status != 0


def test_earlier_levels() -> None:
    level_1 = """<sbml xmlns="http://www.sbml.org/sbml/level1" level="1" version="2"><model name="m">
        <listOfCompartments><compartment name="V"/></listOfCompartments>
        <listOfSpecies><species name="S" compartment="V" initialAmount="3"/></listOfSpecies>
        <listOfReactions><reaction name="J">
        <listOfReactants><speciesReference species="S" stoichiometry="1" denominator="2"/></listOfReactants>
        <kineticLaw formula="k*S"><listOfParameters><parameter name="k" value="2"/></listOfParameters></kineticLaw>
        </reaction></listOfReactions></model></sbml>"""
    check(load(level_1), {"S": 3 * np.exp(-T)})
    taken = tag("listOfReactants", tag("speciesReference", tag("stoichiometryMath", mathml("time")), species="S"))
    parts = [*DECAY[:2], tag("reaction", taken + tag("kineticLaw", mathml("1")), id="J")]
    header = 'xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"'
    check(load(document(*parts, header=header)), {"S": 6 - T**2 / 2})


def with_submodel(source: str) -> str:
    external = tag("comp:externalModelDefinition", **{"comp:id": "inner", "comp:source": source})
    submodel = tag("comp:submodel", **{"comp:id": "cell", "comp:modelRef": "inner"})
    return document(submodel, header=f"{CORE} {COMP}", after=tag("comp:listOfExternalModelDefinitions", external))


def test_submodels_come_from_files_beside_the_model() -> None:
    folder = Path("modèles 细胞")
    folder.mkdir()
    (folder / "inner.xml").write_text(document(*DECAY))
    (folder / "outer.xml").write_text(with_submodel("inner.xml"))
    check(ml.Model.from_sbml(folder / "outer.xml"), {"[cell__S]": 3 * np.exp(-T)}, {"cell__k": 1})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_any_encoding_reads_alike_and_notes_stay_text(encoding: str) -> None:
    clean = load(document(*DECAY)).text
    notes = '<notes><p>é "]] `k`</p></notes><annotation><annotation/></annotation><listOfCompartments'
    text = document(*DECAY, name="&quot;µ&#10;[states]").replace("<listOfCompartments", notes)
    text = text.replace("UTF-8", encoding.removesuffix("-sig")).replace("\n", "\r\n")
    Path("é.xml").write_bytes(text.encode(encoding))
    assert ml.Model.from_sbml("é.xml").text == clean


X = parameter("x", 1)
QUAL = 'xmlns:qual="http://www.sbml.org/sbml/level3/version1/qual/version1" qual:required="true"'
ARRAYS = QUAL.replace("qual", "arrays")
FAST = document(*DECAY, header=CORE.replace("version2", "version1").replace('"2"', '"1"'))
REFUSED = {
    "has a delay": document(X, event("time > 1", tag("delay", mathml("1")), x="2")),
    "has a priority": document(X, event("time > 1", tag("priority", mathml("1")), x="2")),
    "`delay` function": document(X, parameter("y"), rule("assignment", "y", "delay(x, 1)")),
    "is fast": FAST.replace("reversible=", 'fast="true" reversible='),
    "for equality": document(*DECAY, X, event("S == 1", x="2")),
    "algebraic rules": document(X, parameter("y", 1), rule("algebraic", None, "x + y")),
    "package `qual`": document(X, header=f"{CORE} {QUAL}"),
    "package `arrays`": document(X, header=f"{CORE} {ARRAYS}"),
    "not a local file": with_submodel("urn:example:model"),
    "was not found": with_submodel("absent.xml"),
    "cannot be flattened": with_submodel("m.xml"),
    "`k` has no value": document(*DECAY[:2], parameter("k"), DECAY[3]),
    "`k`, which is not defined": document(*DECAY[:2], DECAY[3]),
    "form a cycle": document(X, parameter("y"), rule("assignment", "x", "y"), rule("assignment", "y", "x")),
    "calls itself": document(
        tag("functionDefinition", mathml("lambda(x, f(x))"), id="f"), X, rule("rate", "x", "f(1)")
    ),
    "two elements have the id": document(X, X),
    "changed by reactions too": document(*DECAY, rule("rate", "S", "1")),
    "not valid SBML: line 3": document(parameter("x&quot; = 1", 1)),
    "not well-formed": document(*DECAY)[:-40],
    "XML entity": '<!DOCTYPE sbml [<!ENTITY a "b">]><sbml/>',
    "nested more than": "<a>" * 100_000,
    "not valid SBML": "<html/>",
    "holds no model": f"<sbml {CORE}/>",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_honoured_is_refused_by_name(cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        load(REFUSED[cause])


def test_a_missing_file_and_a_missing_library(monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(FileNotFoundError):
        ml.Model.from_sbml("absent.xml")
    monkeypatch.setitem(sys.modules, "libsbml", None)
    with pytest.raises(ImportError, match=r"manylane\[sbml\]"):
        load(document(X))
