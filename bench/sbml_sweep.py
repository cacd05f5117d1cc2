#!/usr/bin/env python3
"""Time 1,000-lane sweeps of SBML models on one thread, beside libRoadRunner, loading included.

usage: sbml_sweep.py FOLDER > bench/results/sbml.jsonl
Prints one JSON object for each model, and then a summary on stderr. docs/sbml.md describes the method.
Needs manylane[sbml] and libroadrunner.
"""

import argparse
import json
import statistics
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import libsbml
import numpy as np
import roadrunner
from numpy.typing import NDArray

import manylane

Floats: TypeAlias = NDArray[np.float64]

LANES = 1000
TIMES = np.linspace(0, 100.37, 51)
MOST_VARIED = 5
CHECKED_LANES = 8
# The peer solves one lane after another, so it is stopped after this long and its time is scaled up.
PEER_SECONDS = 0.3
TOLERANCES = [1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7, 1e-8, 1e-9, 1e-10]
# The reference cannot tell smaller errors apart.
LEAST_ERROR = 1e-7


class Skipped(Exception):
    """The model gives no sweep on which the two can be compared."""


@dataclass(frozen=True)
class Sweep:
    path: Path
    # The peer cannot set local parameters, so it reads this text, in which they are global.
    peer_text: str
    ours: list[str]
    theirs: list[str]
    # A row for each lane.
    values: Floats


def names_in(tree: Any) -> set[str]:
    if tree is None:
        return set()
    own = {tree.getName()} if tree.isName() else set()
    return own.union(*(names_in(tree.getChild(k)) for k in range(tree.getNumChildren())))


def plan(path: Path) -> Sweep:
    """Varies the first few constants of the rates by up to 10%. None may feed an initial value, which the peer
    would follow only by compiling again."""
    document = libsbml.readSBMLFromFile(str(path))
    local = {
        f"{reaction.getId()}_{parameter.getId()}": f"{reaction.getId()}.{parameter.getId()}"
        for reaction in document.getModel().getListOfReactions()
        if (law := reaction.getKineticLaw())
        for parameter in map(law.getParameter, range(law.getNumParameters()))
    }
    options = libsbml.ConversionProperties()
    options.addOption("promoteLocalParameters", True)
    document.convert(options)
    model = document.getModel()
    laws = [reaction.getKineticLaw() for reaction in model.getListOfReactions() if reaction.isSetKineticLaw()]
    in_rates = set().union(*(names_in(part.getMath()) for part in [*laws, *model.getListOfRules()]))
    fixed = set().union(*(names_in(one.getMath()) | {one.getSymbol()} for one in model.getListOfInitialAssignments()))
    rules = [rule for rule in model.getListOfRules() if rule.isAssignment()]
    while more := set().union(*(names_in(rule.getMath()) for rule in rules if rule.getVariable() in fixed)) - fixed:
        fixed |= more
    chosen = [
        parameter
        for parameter in model.getListOfParameters()
        if parameter.getConstant() and parameter.getValue() != 0 and parameter.getId() in in_rates - fixed
    ][:MOST_VARIED]
    if not chosen:
        raise Skipped("no parameter to vary")
    theirs = [parameter.getId() for parameter in chosen]
    factors = np.random.default_rng(0).uniform(0.9, 1.1, (LANES, len(chosen)))
    values = factors * [parameter.getValue() for parameter in chosen]
    return Sweep(path, libsbml.writeSBMLToString(document), [local.get(name, name) for name in theirs], theirs, values)


def peer_lanes(peer: Any, sweep: Sweep, outputs: list[str], seconds: float) -> Floats:
    """Solves the checked lanes, and more while there is time."""
    ids = list(peer.model.getGlobalParameterIds())
    places = np.array([ids.index(name) for name in sweep.theirs], dtype=np.int32)
    peer.timeCourseSelections = outputs
    lanes: list[Floats] = []
    end = time.process_time() + seconds
    while len(lanes) < CHECKED_LANES or (len(lanes) < LANES and time.process_time() < end):
        peer.resetAll()
        peer.model.setGlobalParameterValues(places, sweep.values[len(lanes)])
        lanes.append(np.array(peer.simulate(TIMES[0], TIMES[-1], len(TIMES))))
    return np.array(lanes)


def our_lanes(model: Any, sweep: Sweep, outputs: list[str], lanes: int, rtol: float | None) -> Any:
    parameters = dict(zip(sweep.ours, sweep.values[:lanes].T, strict=True))
    return model.solve(TIMES, parameters=parameters, outputs=outputs, rtol=rtol, backend="cpu", threads=1)


def error_of(found: Floats, reference: Floats) -> float:
    """The largest in the checked lanes, as a share of each species' peak."""
    peaks = abs(reference).max(1, keepdims=True)
    errors = abs(found[:CHECKED_LANES] - reference) / (peaks + 1e-7 * peaks.max() + 1e-300)
    return float(np.nan_to_num(errors, nan=np.inf).max())


def time_ours(sweep: Sweep, outputs: list[str], reference: Floats, rtol: float | None) -> dict[str, Any]:
    start = time.process_time()
    # What has been compiled is kept by a model's text, so a comment makes this run compile afresh.
    model = manylane.Model.parse(f"{manylane.Model.from_sbml(sweep.path).text}# Timed at {start}\n")
    result = our_lanes(model, sweep, outputs, LANES, rtol)
    middle = time.process_time()
    our_lanes(model, sweep, outputs, LANES, rtol)
    return {
        "ms": round(1e3 * (middle - start), 1),
        "again_ms": round(1e3 * (time.process_time() - middle), 1),
        "error": float(f"{error_of(result.y, reference):.2g}"),
        "failed": int(np.sum(result.status != 0)),
    }


def measure(path: Path) -> dict[str, Any]:
    sweep = plan(path)
    try:
        start = time.process_time()
        peer = roadrunner.RoadRunner(sweep.peer_text)
        loaded = time.process_time()
        outputs = [f"[{name}]" for name in peer.model.getFloatingSpeciesIds()]
        if not outputs:
            raise Skipped("no floating species")
        found = peer_lanes(peer, sweep, outputs, PEER_SECONDS)
        peer_ms = 1e3 * (loaded - start + (time.process_time() - loaded) * LANES / len(found))
        references = []
        for rtol in (1e-8, 1e-10):
            peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = rtol, rtol * 1e-6
            references.append(peer_lanes(peer, sweep, outputs, 0))
    except RuntimeError:
        raise Skipped("libRoadRunner fails") from None
    check, reference = references
    if error_of(check, reference) > 1e-4:
        raise Skipped("libRoadRunner disagrees with itself")

    peer_error = error_of(found, reference)
    timing = {"ms": round(peer_ms, 1), "load_ms": round(1e3 * (loaded - start), 1), "timed_lanes": len(found)}
    record: dict[str, Any] = {"peer": timing | {"error": float(f"{peer_error:.2g}")}}
    try:
        model = manylane.Model.from_sbml(path)
    except ValueError as error:
        return record | {"refused": str(error).removeprefix(f"{path}: ")}
    if status := int(our_lanes(model, sweep, outputs, 1, None).status[0]):
        return record | {"status": status}
    record["default"] = time_ours(sweep, outputs, reference, None)
    for rtol in TOLERANCES:
        if error_of(our_lanes(model, sweep, outputs, CHECKED_LANES, rtol).y, reference) <= max(peer_error, LEAST_ERROR):
            record["equal_error"] = {"rtol": rtol} | time_ours(sweep, outputs, reference, rtol)
            break
    return record


def speedup(record: dict[str, Any], run: str, *, with_loading: bool) -> float:
    """0 if we refuse the model, fail in a lane, or do not reach the peer's error."""
    if run not in record or record[run]["failed"]:
        return 0
    peer, ours = record["peer"], record[run]
    return float(peer["ms"] / ours["ms"] if with_loading else (peer["ms"] - peer["load_ms"]) / ours["again_ms"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the models, as *.xml")
    paths = sorted(parser.parse_args().folder.glob("*.xml"))
    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    warnings.simplefilter("ignore")
    records = []
    for path in paths:
        try:
            records.append({"case": f"sbml/{path.stem}"} | measure(path))
            print(json.dumps(records[-1]), flush=True)
        except Skipped as why:
            print(json.dumps({"case": f"sbml/{path.stem}", "skipped": str(why)}), flush=True)
    for run in ("equal_error", "default"):
        ratios = {record["case"]: speedup(record, run, with_loading=True) for record in records}
        losers = ", ".join(f"{case} {ratio:.2g}" for case, ratio in ratios.items() if ratio < 1)
        median = statistics.median(ratios.values())
        loaded = statistics.median(speedup(record, run, with_loading=False) for record in records)
        summary = f"median {median:.1f}x over {len(ratios)} models, or {loaded:.1f}x without loading"
        print(f"{run}: {summary}; below 1x: {losers}", file=sys.stderr)


if __name__ == "__main__":
    main()
