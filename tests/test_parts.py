"""The declarations of `records/parts.py` agree with the imports, and with what real trials call."""

import json
import sys
from graphlib import TopologicalSorter
from importlib import metadata
from random import Random

import pytest

from pipeline.experiment.config.compose import compose
from pipeline.experiment.config.settings import settings_of
from pipeline.experiment.job import InstanceSummary, Job
from pipeline.experiment.plan import Plan
from pipeline.experiment.trial import Runner
from pipeline.generators import GENERATORS
from pipeline.records.parts import EVERY_ROW, PACKAGE, PARTS, declared_modules, libraries_in, part_of, with_used
from pipeline.records.provenance import find_module, read_source
from pipeline.reduction.layouts import LAYOUTS
from pipeline.solving.backends import AUTO, BACKENDS, libraries_of
from pipeline.solving.play import PLAYERS

MODULES = [module for module, _ in declared_modules()]
USED_BY_ROWS = [name for name in PARTS if name != "commands"]
# Parts and libraries that a module imports, and runs only for rows that depend on them for another reason.
CONDITIONAL = {
    "core.plugins": {"pyganak"},
    "experiment.files": {"board files", "circuit files", "circuits"},
    "experiment.instance": {"circuits", "files", "io", "reduction"},
    "experiment.tasks": {"auto", "counting", "exact counts", "infer", "play", "solve"},
    "experiment.trial": {"auto", "mine and hyp", "play", "proofs", "python-sat"},
    "formats.circuits.files": {"aiger", "bench", "blif", "dimacs", "pla", "verilog"},
    "formats.detection": {"board files"},
    "formats.problem_json": {"mine and hyp"},
    "solving.count": {"pyganak"},
    "solving.infer": {"play"},
    "solving.presolve.trail": {"presolve"},
    "solving.solve": {"auto", "diagram", "presolve", "proofs"},
    "verification.methods": {"ortools", "pyganak", "python-sat"},
    "verification.reductions": {"proofs", "python-sat"},
}
# Imports that can change no row: validation in the driver, writers of the commands' files, and the kernel's figures.
WITHOUT_EFFECT = {
    "core.plugins": {"pydantic", "pydantic_core", "typing_extensions"},
    **{module: {"commands"} for module in ("experiment.files", "formats.io", "formats.boards.files")},
    "process.limits": {"psutil"},
}
# Parts that are used together because their common caller uses both.
USED_BY_CALLER = {"auto": {"presolve"}, "proofs": {"mine and hyp"}}


@pytest.fixture(scope="module")
def imports():
    """For each declared module, the modules of ours and the libraries that it imports."""
    distributions = metadata.packages_distributions()

    def imported(name):
        if (top := name.partition(".")[0]) == "pipeline":
            return name if find_module(name) else name.rpartition(".")[0]
        return distributions.get(top, [top])[0]

    def is_standard(name):
        return name.partition(".")[0] in sys.stdlib_module_names

    return {
        module: {imported(one) for one in read_source(module).imports if not is_standard(one)} for module in MODULES
    }


def reached_from(modules, imports):
    reached, pending = set(), set(modules)
    while pending:
        reached |= pending
        pending = {one for module in pending for one in imports[module] if part_of(one) in USED_BY_ROWS} - reached
    return reached


def test_all_that_a_part_imports_is_declared(imports):
    undeclared = {}
    for module in (module for module in MODULES if part_of(module) in USED_BY_ROWS):
        used = with_used([part_of(module)])
        needed = {part_of(name) if name.startswith("pipeline") else name for name in imports[module]}
        if missing := needed - used - set(libraries_in(used)):
            undeclared[module.removeprefix("pipeline.")] = missing
    excused = {*CONDITIONAL, *WITHOUT_EFFECT}
    assert undeclared == {one: CONDITIONAL.get(one, set()) | WITHOUT_EFFECT.get(one, set()) for one in excused}


@pytest.mark.parametrize("name", [name for name in USED_BY_ROWS if PARTS[name].sources])
def test_a_part_declares_only_what_it_imports(name, imports):
    own = [module for module in MODULES if part_of(module) == name]
    assert set(PARTS[name].libraries) <= {one for module in own for one in imports[module]}
    assert set(PARTS[name].uses) - USED_BY_CALLER.get(name, set()) <= set(map(part_of, reached_from(own, imports)))


def test_no_modules_import_each_other_even_inside_functions():
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts) for path in PACKAGE.rglob("*.py")}
    modules = {module.removesuffix(".__init__") for module in modules}
    graph = {
        module: {name if name in modules else name.rpartition(".")[0] for name in read_source(module).imports}
        for module in modules
    }
    assert set(TopologicalSorter(graph).static_order()) >= modules  # a cycle raises CycleError


def test_every_source_exists_and_has_one_part():
    sources = [f"pipeline.{source}" for part in PARTS.values() for source in part.sources.split()]
    assert len(set(sources)) == len(sources) and set(sources) <= set(MODULES)


def test_code_that_no_trial_imports_is_in_no_fingerprint(imports):
    entries = {
        registry.module_of(name) for registry in (BACKENDS, GENERATORS, LAYOUTS, PLAYERS) for name in registry.ours
    }
    assert EVERY_ROW not in map(part_of, entries)
    builders = {f"pipeline.reduction.{name}.builder" for name in LAYOUTS.ours}  # imported by name, on first use
    reached = reached_from({"pipeline.experiment.trial", *builders, *entries}, imports)
    has_code = {module for module in MODULES if imports[module] and part_of(module) in USED_BY_ROWS}
    assert has_code - reached == set(), 'declare these under "commands"'


@pytest.mark.parametrize("backend", [AUTO, *BACKENDS.built_in])
def test_the_libraries_that_a_backend_solves_with_are_declared(backend):
    part = AUTO if backend == AUTO else part_of(BACKENDS.module_of(backend))
    assert libraries_of(backend) <= set(libraries_in(with_used([part])))


def test_all_the_code_that_a_row_runs_is_in_its_fingerprint(tmp_path, monkeypatch):
    """This covers the conditional imports too."""
    (tmp_path / "or.cnf").write_text("p cnf 2 2\n1 2 0\n-1 -2 0\n")
    (tmp_path / "two.mine").write_text("3x1x1\nH1H\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pipeline.experiment.trial.cap_address_space", lambda _: None)
    monkeypatch.setattr("pipeline.experiment.trial.has_children", lambda: False)  # other tests leave some
    study = (
        "experiment=blank generator=parity,perturbed,hyperbolic,files,games generators.games.batch=2"
        " generators.files.glob=* generators.parity.bits=2 generators.hyperbolic.tiles=20 generators.perturbed.rows=3"
        " layout=paper,compact outputs=asserted,planted task=solve,count,infer,probabilities,play presolve=true,false"
        " backend=auto,cadical,highs,decomposition,brute thresholds=default,low limits.memory_mb=1e6"
    )
    plan = Plan(settings_of(compose(study.split())))
    called, random, limits = set(), Random(65), plan.settings.limits

    def run(runner, job):
        called.clear()
        sys.setprofile(lambda frame, *_: frame.f_code.co_flags & 1 and called.add(frame.f_globals.get("__name__")))
        try:
            runner.run([job], limits, 60)
        finally:
            sys.setprofile(None)
        return {name for name in called if name and name.startswith("pipeline.")}

    for recipe, trials in map(plan.item, range(plan.num_instances)):
        if recipe.generator == "files":
            recipe = recipe._replace(content=plan.files.content(json.loads(recipe.parameters)["sha256"]))
        trials = random.sample(trials, 4) if recipe.layout else trials
        sent = []
        runner = Runner(sent.append)
        runner._peak_bytes = lambda: 0
        runner.run([Job(recipe, trials)], limits, 60)  # so that no import is counted
        known = InstanceSummary.of(next(one.instances[0] for one in sent if getattr(one, "instances", None)))
        assert not run(runner, Job(recipe, [])) - plan.dependencies[recipe.fingerprint].keys()
        for trial in trials:
            runner._built = None
            used = run(runner, Job(recipe, [trial], known))
            assert len(used) > 15 and not used - plan.dependencies[trial.fingerprint].keys(), trial
