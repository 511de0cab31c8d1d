"""The settings of a run, checked in full before any work starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pipeline.core.errors import InputError, unknown
from pipeline.core.outcomes import Outputs
from pipeline.core.plugins import Count, Range, Seed, checked_options, checked_value
from pipeline.experiment.clusters.kinds import cluster_settings
from pipeline.experiment.clusters.pool import ClusterSettings
from pipeline.experiment.config.choices import Choice, choices_of, swept
from pipeline.experiment.config.exclusions import Exclusion, exclusions_of
from pipeline.experiment.config.limits import limits_in
from pipeline.experiment.trial.job import Limits, ProofTerms, Seconds
from pipeline.experiment.trial.tasks.registry import TASKS
from pipeline.generators.registry import GENERATORS
from pipeline.reduction.registry import LAYOUTS
from pipeline.solving.counting.chances import Arithmetic
from pipeline.solving.registry import BACKENDS
from pipeline.solving.thresholds import Thresholds


@dataclass(frozen=True, kw_only=True)
class _Keys:
    name: str
    output: str
    seed: Any
    samples: Count
    fixed_samples: Annotated[int, Range(0, 10**6)]
    repetitions: Count
    generator: Any
    layout: Any
    outputs: Any
    task: Any
    backend: Any
    presolve: Any
    arithmetic: Any
    thresholds: Any
    exclude: Any
    generators: Any
    backends: Any
    limits: Any
    cluster: Any
    stop_after: Count | None
    budget_s: Seconds | None
    prove: bool
    keep_proofs: bool
    pin_cores: bool
    audit: bool
    reuse_stale: bool
    report: bool


@dataclass(frozen=True)
class Settings:
    """`config` is the resolved config that all the rest was read from."""

    config: Mapping[str, Any]
    name: str
    output: Path
    seeds: list[int]
    samples: int
    fixed_samples: int
    repetitions: int
    generators: list[Choice]
    layouts: list[str]
    outputs: list[Outputs]
    tasks: list[str]
    backends: list[Choice]
    presolve: list[bool]
    arithmetic: list[Arithmetic]
    thresholds: list[Thresholds]
    exclusions: list[Exclusion]
    limits: Limits
    cluster: ClusterSettings
    stop_after: int | None
    budget_s: float | None
    proofs: ProofTerms | None
    pin_cores: bool
    audit: bool
    reuse_stale: bool
    report: bool


def settings_of(config: Mapping[str, Any]) -> Settings:
    keys = _Keys(**checked_options(_Keys.__init__, config, ""))
    if not keys.output:
        raise InputError("output needs the name of a folder")
    seeds = _axis(keys.seed, Seed, "seed")
    if isinstance(keys.seed, list) and str(keys.seed) in keys.output:
        raise InputError(f"a list of seeds is one run, but output={keys.output} is named after the seed; set output=")
    backends = _axis(keys.backend, str, "backend") if keys.backend != [] else []
    if keys.keep_proofs and not keys.prove:
        raise InputError("keep_proofs=true keeps the proofs that prove=true makes; add prove=true")
    limits = limits_in(keys.limits)
    return Settings(
        config=config,
        name=keys.name,
        output=Path(keys.output).expanduser(),
        seeds=seeds,
        samples=keys.samples,
        fixed_samples=keys.fixed_samples,
        repetitions=keys.repetitions,
        generators=choices_of(GENERATORS, _axis(keys.generator, str, "generator"), keys.generators),
        layouts=_names(keys.layout, LAYOUTS.names(), "layout"),
        outputs=list(map(Outputs, _names(keys.outputs, list(map(str, Outputs)), "outputs"))),
        tasks=_names(keys.task, list(TASKS), "task"),
        backends=choices_of(BACKENDS, backends, keys.backends),
        presolve=_axis(keys.presolve, bool, "presolve"),
        arithmetic=_axis(keys.arithmetic, Arithmetic, "arithmetic"),
        thresholds=_axis(keys.thresholds, Thresholds, "thresholds"),
        exclusions=exclusions_of(keys.exclude),
        limits=limits.of_trials,
        cluster=cluster_settings(keys.cluster),
        stop_after=keys.stop_after,
        budget_s=keys.budget_s,
        proofs=ProofTerms(limits.proof_timeout_s, keys.keep_proofs) if keys.prove else None,
        pin_cores=keys.pin_cores,
        audit=keys.audit,
        reuse_stale=keys.reuse_stale,
        report=keys.report,
    )


def _axis(value: Any, hint: Any, where: str) -> list[Any]:
    return list(dict.fromkeys(checked_value(item, hint, where) for item in swept(value, where)))


def _names(value: Any, known: Any, what: str) -> list[Any]:
    names = _axis(value, str, what)
    for name in names:
        if name not in known:
            raise unknown(what, name, known)
    return names
