"""Adds samples to a run until each share is known as well as `precision` asks.

A *point* is one family of the plan. The run works in *waves*: when all the trials of a wave are stored, each point
whose interval is still too wide gets as many more samples as its results so far suggest. All players of a point get the
same games, so that they can be compared in pairs.

Invariant: the size of a wave follows from the stored results of the earlier waves, and from nothing else. So a run with
more workers, or one that was interrupted, ends with the same samples.
"""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.errors import EXPLAINED, Answer
from pipeline.core.proportions import Proportion
from pipeline.experiment.job import PLAY
from pipeline.experiment.plan import Family, Plan, Setup
from pipeline.records.folder import Store, TableName

# A wave multiplies a point's samples by a factor in this range. The first estimates are too rough to trust further, and
# every wave ends with a wait for its slowest trial.
_MIN_GROWTH, _MAX_GROWTH = 1.1, 8
_RESULTS = ["answer", "verified", "free", "termination", "wall_s", "games", "wins", "flagged", "flagged_sd"]


class Sampler:
    """`imprecise` counts the points that ended with too wide an interval, at `max_samples` or without any result."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._store, self._setups = store, {tuple(variant.setup) for variant in plan.variants}
        self._shares: dict[Hashable, dict[Hashable, Proportion]] = defaultdict(dict)  # by point, and then by name
        self.imprecise = 0

    def next_wave(self, wave: Plan) -> Plan | None:
        """Return the plan that follows a wave whose rows are all stored, or None if no point needs more."""
        precision, max_samples = wave.settings.precision, wave.settings.max_samples
        if precision is None:
            return None
        points = {
            wave.instance_id(index): family
            for family, indices in wave.family_ranges()
            if family.seed_hash and not family.labels.fixed
            for index in indices
        }
        for instance_id, name, share in self._read_shares(points):
            shares = self._shares[_point_of(points[instance_id])]
            shares[name] = Proportion.pooled([shares.get(name, Proportion()), share])
        families = []
        for family in (family for family in wave.families if family.seed_hash and not family.labels.fixed):
            done, shares = family.first_sample + family.samples, self._shares[_point_of(family)]
            margin = max((share.margin for share in shares.values()), default=math.inf)
            if margin > precision and shares and done < max_samples:
                growth = min(max((margin / precision) ** 2, _MIN_GROWTH), _MAX_GROWTH)
                families.append(
                    family._replace(first_sample=done, samples=min(math.ceil(growth * done), max_samples) - done)
                )
            elif margin > precision:
                self.imprecise += 1
        return wave.with_families(families) if families else None

    def _read_shares(self, points: dict[str, Family]) -> Iterator[tuple[str, Hashable, Proportion]]:
        """Yield each instance's contribution to each of its shares, in an order that does not depend on the workers."""
        found: dict[tuple[str, str], Proportion] = {}
        for row in self._read("trials", list(points), [*Setup._fields, *_RESULTS]):
            if row["verified"] is False or tuple(row[name] for name in Setup._fields) not in self._setups:
                continue
            instance_id, games = row["instance_id"], row["games"]
            if row["answer"] == Answer.PLAYED:
                found[instance_id, f"won {row['options']}"] = Proportion.of_successes(row["wins"], games)
                flagged = Proportion.of_moments(row["flagged"], row["flagged_sd"], games)
                found[instance_id, f"flagged {row['options']}"] = flagged
            elif row["task"] == PLAY and row["termination"] in EXPLAINED and row["wall_s"] is not None:
                too_hard = Proportion.of_successes(0, json.loads(points[instance_id].parameters)["batch"])
                found.setdefault((instance_id, f"won {row['options']}"), too_hard)  # as the report counts it
            elif row["answer"] != Answer.UNKNOWN and not row["free"]:
                found[instance_id, "consistent"] = Proportion.of_successes(row["answer"] == Answer.CONSISTENT, 1)
        for row in self._read("instances", list(points), ["expected"]):
            if row["expected"] is not None:
                found[row["instance_id"], "consistent"] = Proportion.of_successes(
                    row["expected"] == Answer.CONSISTENT, 1
                )
        return ((*key, found[key]) for key in sorted(found))

    def _read(self, table: TableName, ids: list[str], columns: list[str]) -> Iterator[dict[str, Any]]:
        wanted = pa.array(ids, pa.string())
        for _, shard in self._store.readable_shards(table, ["instance_id", *columns]):
            yield from shard.filter(pc.is_in(shard["instance_id"], wanted)).to_pylist()


def _point_of(family: Family) -> Hashable:
    return family.origin, family.parameters, family.outputs, family.labels.run_seed
