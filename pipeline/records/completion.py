"""How far the latest run in a folder got, by its record and by the rows that are really in the tables.

The driver counts the outcomes that its workers deliver, and puts that in the record when it finishes. Counting the
stored rows again here shows whether any was lost, doubled or altered on its way to the disk.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.records.duplicates import repeated_ids
from pipeline.records.rows import Row
from pipeline.records.schema import KEYS, TableName
from pipeline.records.store import DamagedShard, Store

_OUTCOME_COLUMNS: dict[TableName, tuple[str, ...]] = {
    "instances": ("termination", "expected", "verified"),
    "trials": ("termination", "answer", "verified"),
}


def _outcome(table: TableName, values: Iterable[object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in zip(_OUTCOME_COLUMNS[table], values, strict=True))


def outcomes_of(table: TableName, rows: Iterable[Row]) -> Counter[str]:
    counts = Counter(map(attrgetter(*_OUTCOME_COLUMNS[table]), rows))
    return Counter({_outcome(table, values): count for values, count in counts.items()})


@dataclass
class Holdings:
    """What one table holds. `latest` counts the outcomes of the latest run's rows; the rest is about all of them."""

    latest: Counter[str] = field(default_factory=Counter)
    terminations: Counter[str] = field(default_factory=Counter)
    failed_checks: int = 0
    damaged_shards: int = 0
    repeated_ids: int = 0


@dataclass(frozen=True)
class Completion:
    """`run` is the latest record, and empty if there is none."""

    run: Mapping[str, Any]
    held: Mapping[TableName, Holdings]

    @property
    def is_finished(self) -> bool:
        return "finished" in self.run

    def planned(self, table: TableName) -> int:
        """0 for the instances of a record from before they were counted."""
        return self.run.get(f"planned_{table}", 0)

    def done(self, table: TableName) -> int:
        held = self.held[table]
        return min(self.run.get(f"reused_{table}", 0) + held.latest.total(), held.terminations.total())

    def discrepancies(self) -> list[str]:
        """Where plan, delivery and tables differ. Only a finished run has said what was delivered."""
        found = [
            f"{table}: {held.repeated_ids:,} ids have more than one row, as when two runs write to a folder at once or"
            " shards are copied into it; run the experiment again to keep one row of each"
            for table, held in self.held.items()
            if held.repeated_ids
        ]
        for table, delivered in self.run.get("delivered", {}).items():
            made, planned = self.run[f"reused_{table}"] + sum(delivered.values()), self.planned(table)
            if made > planned or (made < planned and not self.run["config"]["budget_s"]):
                found.append(f"the run ended with {made:,} {table}, where {planned:,} were planned")
            stored = self.held[table].latest
            for outcome in sorted(delivered.keys() | stored.keys()):
                if (sent := delivered.get(outcome, 0)) != stored[outcome]:
                    found.append(f"{table} with {outcome}: {sent:,} delivered, but {stored[outcome]:,} stored")
        return found


def completion_of(store: Store) -> Completion:
    run = (store.runs() or [{}])[-1]
    held = {table: store.scan(table, partial(_holdings, store, table, run.get("run_id"))) for table in _OUTCOME_COLUMNS}
    return Completion(run, held)


def proof_outcome(termination: str, verified: bool | None) -> str:
    """In one word: `checked`, `failed`, or how it was stopped."""
    return termination if verified is None else "checked" if verified else "failed"


def proof_outcomes(store: Store) -> Counter[str]:
    """How many of the instances' proofs have each outcome."""
    return store.scan("instances", partial(_proof_outcomes, store))


def _proof_outcomes(store: Store, shards: list[Path]) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    for path in shards:
        with suppress(DamagedShard):
            shard = store.read_shard(path, "instances", ["proof_termination", "proof_verified"])
            proofs = shard.filter(shard["proof_termination"].is_valid())
            outcomes.update(map(proof_outcome, *proofs.to_pydict().values()))
    return outcomes


def _holdings(store: Store, table: TableName, run_id: str | None, shards: list[Path]) -> Holdings:
    held, columns = Holdings(), _OUTCOME_COLUMNS[table]
    ids: list[pa.ChunkedArray] = []
    for path in shards:
        try:
            shard = store.read_shard(path, table, [KEYS[table], *columns, "run_id"])
        except DamagedShard:
            held.damaged_shards += 1
            continue
        ids.append(shard[KEYS[table]])
        groups = pa.TableGroupBy(shard, [*columns, "run_id"], use_threads=False).aggregate([([], "count_all")])
        for values in groups.to_pylist():
            count = values["count_all"]
            held.terminations[values["termination"]] += count
            if values["verified"] is False:
                held.failed_checks += count
            if values["run_id"] == run_id:
                held.latest[_outcome(table, (values[name] for name in columns))] += count
    held.repeated_ids = len(repeated_ids(ids))
    return held
