"""Where in a plan a folder's rows can be, found without hashing the plan's ids.

An id cannot be turned back into a place. But an instance's row also holds what its id was made from: the generator,
parameters, layout and run's seed name a few families, and the sample is its place in each. Trials are where their
instance is.

Invariant: no place with a stored row is left out. A place too many does no harm, since ids still decide what is reused.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from pipeline.experiment.plan import Plan
from pipeline.experiment.stored import StoredRows
from pipeline.records.folder import DamagedShard, Store, TableName, VanishedShard

_MAX_STORED_SHARE = 0.5  # of the plan's instances; with more rows than that, looking them up saves too little


class _Kin(NamedTuple):
    """Columns that the instances of a family share. A null `run_seed` is any: rows of early releases have none."""

    generator: str
    parameters: str
    layout: str | None
    run_seed: int | None


def places_to_survey(plan: Plan, store: Store, stored: StoredRows) -> Sequence[int]:
    """In order. Nothing is stored of the instances at any other place, or of their trials."""
    everywhere = range(plan.num_instances)
    if not (stored.instances or stored.trials):
        return ()
    if len(stored.instances) > _MAX_STORED_SHARE * plan.num_instances:
        return everywhere
    try:
        if any(instance_id not in stored.instances for (instance_id,) in _rows(store, stored, "trials", "instance_id")):
            return everywhere  # a trial has lost its instance's row, and nothing else says where it is
        samples: dict[_Kin, set[int]] = defaultdict(set)
        for sample, *kin in _rows(store, stored, "instances", "sample", *_Kin._fields):
            samples[_Kin(*kin)].add(sample)
    except (DamagedShard, VanishedShard):  # in a column that the index does not read; merged during a dry run
        return everywhere
    return sorted(_places_of(samples, plan))


def _rows(store: Store, stored: StoredRows, table: TableName, *columns: str) -> Iterator[tuple[Any, ...]]:
    for path in store.shards(table):
        if path not in stored.damaged:
            shard = store.read_shard(path, table, columns)
            yield from zip(*(shard[name].to_pylist() for name in columns), strict=True)


def _places_of(samples: dict[_Kin, set[int]], plan: Plan) -> set[int]:
    found: set[int] = set()
    for family, places in plan.family_places():
        for run_seed in {family.labels.run_seed, None}:
            kin = _Kin(family.origin.generator, family.parameters, family.origin.layout, run_seed)
            found.update(places[sample] for sample in samples.get(kin, ()) if 0 <= sample < len(places))
    return found
