"""The proofs that a folder has, the answers in it that call for one, and what each proof is still good for."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.outcomes import Answer, Termination
from pipeline.experiment.plan import Plan
from pipeline.experiment.standing import RAISED, REUSED, Standing, State
from pipeline.experiment.stored import StoredRows
from pipeline.experiment.trial.job import BoardFacts
from pipeline.records.folder import DamagedShard, Store, TableName
from pipeline.records.proofs import proof_applies_to
from pipeline.records.rows import PROOF_COLUMNS, Proof

_UNPROVED = Standing(State.NEW, 'a stored "inconsistent" has no proof')
_UNKEPT = Standing(State.NEW, "it was checked, but its files are not there")
_OF_INSTANCE = ("instance_id", "expected", *BoardFacts._fields, *PROOF_COLUMNS)
_OF_TRIAL = ("instance_id", "answer", "termination", "free", "verified", "verified_by")


class StoredProofs:
    """All by instance id, and kept up to date by `Proofs` during a run. `retiring_trials` count for nothing.

    `boards` are those that have a proof or may come to need one. Of them, the `claimed` have been called inconsistent,
    and the `consistent` have a verified answer that says otherwise. A faulty proof is `dropped` with the last
    answer that called for it, since that answer may have been the fault.
    """

    def __init__(self, plan: Plan, store: Store, rows: StoredRows, retiring_trials: Collection[str]) -> None:
        self._settings, self._store, self._rows = plan.settings, store, rows
        self.terms = plan.proof_terms
        self.proofs: dict[str, Proof] = {}
        self.boards: dict[str, BoardFacts] = {}
        self.claimed: set[str] = set()
        self.consistent: set[str] = set()
        if self.terms or rows.has_had_proofs:
            store.scan("instances", self._read_instances)
        faulty = {instance_id for instance_id, proof in self.proofs.items() if proof.is_faulty}
        if faulty or (self.terms and self.boards):
            store.scan("trials", partial(self._read_trials, retiring_trials))
        self.dropped = faulty - self.claimed
        for instance_id in self.dropped:
            del self.proofs[instance_id]

    def standing(self, instance_id: str) -> Standing:
        assert self.terms is not None
        if (proof := self.proofs.get(instance_id)) is None:
            return _UNPROVED
        change = self._change(proof)
        if change and not self._settings.reuse_stale:
            return Standing(State.STALE, change)
        if self._may_get_further(proof):
            return RAISED
        if self.terms.keep and proof.verified and not self._store.proof_folder(instance_id).is_dir():
            if proof.kept is not False:
                return _UNKEPT
            if any(self._raised(proof)):
                return RAISED
        return Standing(State.REUSED, change) if change else REUSED

    def stands(self, instance_id: str) -> bool:
        """Whether it has an accepted proof that is not stale."""
        proof = self.proofs.get(instance_id)
        return bool(proof and proof.verified and (self._settings.reuse_stale or not self._change(proof)))

    def _change(self, proof: Proof) -> str | None:
        assert self.terms is not None
        return self._rows.change_of(proof.fingerprint, self.terms.fingerprint, proof.run_id or "", None)

    def _raised(self, proof: Proof) -> tuple[bool, bool]:
        """Whether there is more time now, and whether there is more memory."""
        assert self.terms is not None
        return self.terms.timeout_s > proof.timeout_s, self._settings.limits.memory_mb > proof.memory_mb

    def _may_get_further(self, proof: Proof) -> bool:
        has_more_time, has_more_memory = self._raised(proof)
        if proof.termination == Termination.TIMEOUT:
            return has_more_time
        if proof.termination == Termination.REFUSED:  # perhaps for want of disk space, of which nothing tells us
            return has_more_time or has_more_memory
        return proof.termination in (Termination.MEMORY, Termination.CRASH) and has_more_memory

    def _read_instances(self, paths: list[Path]) -> None:
        for shard in self._shards(paths, "instances", _OF_INSTANCE):
            chosen = shard["proof_termination"].is_valid()
            if self.terms:
                chosen = pc.or_(chosen, pc.not_equal(shard["expected"], str(Answer.CONSISTENT)).fill_null(True))
            for row in _records(shard.filter(chosen)):
                self.boards[row.instance_id] = BoardFacts.of(row)
                if proof := Proof.of(row):
                    self.proofs[row.instance_id] = proof

    def _read_trials(self, retiring: Collection[str], paths: list[Path]) -> None:
        for shard in self._shards(paths, "trials", ("trial_id", *_OF_TRIAL)):
            if retiring and len(shard):
                shard = shard.filter([trial_id not in retiring for trial_id in shard["trial_id"].to_pylist()])
            distinct = shard.group_by(list(_OF_TRIAL), use_threads=False).aggregate([])
            for row in filter(proof_applies_to, _records(distinct)):
                if row.answer == Answer.INCONSISTENT:
                    self.claimed.add(row.instance_id)
                elif row.verified and row.instance_id in self.boards:
                    self.consistent.add(row.instance_id)

    def _shards(self, paths: list[Path], table: TableName, columns: Sequence[str]) -> Iterator[pa.Table]:
        for path in paths:
            if path not in self._rows.damaged:
                with suppress(DamagedShard):  # in a column that the index does not read; the report will say so
                    yield self._store.read_shard(path, table, columns)


def _records(rows: pa.Table) -> Iterator[SimpleNamespace]:
    return (SimpleNamespace(**row) for row in rows.to_pylist())
