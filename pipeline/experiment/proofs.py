"""Which instances need a proof, and what the proofs say of the rows that pass through the driver.

A proof is a job of its own. It is ordered when the first trial of an instance says "inconsistent" and its own check
does not refute that, or at the start of a run for such a trial that is stored. Only the driver sees all the trials of
an instance, so it is here that each gets one order:

    heard    A's row   a1: inconsistent    a2: inconsistent   A's proof            a3: inconsistent
    done               order A's proof                        revise A, a1 and a2   judge a3 before it is stored

No row waits for a proof, so whatever happens to one loses none. A run without `prove` orders nothing, but the proofs
that its folder has still judge its new rows.

Invariant: a proof belongs to the board that its instance's row describes. A new row for another board drops it.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.outcomes import Answer, Termination
from pipeline.experiment.job import BoardSignature, Job, ProofRequest, ProofResult, Recipe, RowBatch
from pipeline.experiment.plan import Plan
from pipeline.experiment.stored import RAISED, REUSED, ReuseStatus, State, StoredRows
from pipeline.records.folder import DamagedShard, Store, TableName
from pipeline.records.proofs import apply_proof, proof_applies_to
from pipeline.records.rows import PROOF_COLUMNS, InstanceRow, Proof, Row, TrialRow
from pipeline.records.writer import Writer

# The proofs that a folder has, the answers in it that call for one, and what each proof is still good for.


_UNPROVED = ReuseStatus(State.NEW, 'a stored "inconsistent" has no proof')
_UNKEPT = ReuseStatus(State.NEW, "it was checked, but its files are not there")
_OF_INSTANCE = ("instance_id", "expected", *BoardSignature._fields, *PROOF_COLUMNS)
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
        self.boards: dict[str, BoardSignature] = {}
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

    def standing(self, instance_id: str) -> ReuseStatus:
        assert self.terms is not None
        if (proof := self.proofs.get(instance_id)) is None:
            return _UNPROVED
        change = self._change(proof)
        if change and not self._settings.reuse_stale:
            return ReuseStatus(State.STALE, change)
        if self._may_get_further(proof):
            return RAISED
        if self.terms.keep and proof.verified and not self._store.proof_folder(instance_id).is_dir():
            if proof.kept is not False:
                return _UNKEPT
            if any(self._raised(proof)):
                return RAISED
        return ReuseStatus(State.REUSED, change) if change else REUSED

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
                self.boards[row.instance_id] = BoardSignature.of(row)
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


class ProofQueue:
    """`counts` has the standing of each proof that the stored answers call for. `num_open` orders have no outcome yet.

    `places` are those in the plan of the stored instances, of which `stale_instances` are about to get a new row.
    """

    def __init__(
        self,
        stored: StoredProofs,
        places: Mapping[str, int],
        stale_instances: Collection[str],
        recipe_at: Callable[[int], Recipe],
    ) -> None:
        self._stored, self._recipe_at, self._terms = stored, recipe_at, stored.terms
        self._proofs, self._boards, self._claimed = stored.proofs, stored.boards, stored.claimed
        self._consistent = stored.consistent
        self._orders: deque[tuple[str, Recipe | int]] = deque()  # a stored instance waits as its place
        self._ordered: set[str] = set()
        self._unrevised = set(stored.dropped)  # the instances whose stored rows do not yet show their proof
        self.num_open = self.num_done = 0
        self.counts: Counter[ReuseStatus] = Counter()
        for instance_id in filter(self._calls_for_proof, self._boards):  # as they are stored, so a shard is soon done
            if instance_id in places:
                self.counts[stored.standing(instance_id)] += 1
                if instance_id not in stale_instances:
                    self._consider(instance_id, places[instance_id])

    def next_job(self) -> Job | None:
        while self._orders and self._terms:
            instance_id, source = self._orders.popleft()
            if self._calls_for_proof(instance_id):
                recipe = self._recipe_at(source) if isinstance(source, int) else source
                return Job(recipe, [], proof=ProofRequest(self._terms, self._boards[instance_id]))
            self.num_open -= 1  # a placement has turned up since
        return None

    def speculative_job(self) -> None:
        return None

    def observe(self, batch: Iterable[Job], rows: RowBatch) -> None:
        """Takes note of what a batch has delivered, and fills the proofs that are known into those rows."""
        if not (self._terms or self._proofs):
            return
        for instance in rows.instances:
            self._hear_of_instance(instance)
        for trial in rows.trials:
            self._hear_of_trial(trial)
        heard = {row.instance_id for row in rows.instances} | {row.instance_id for row in rows.trials}
        for job in batch:
            if job.recipe.instance_id in heard:
                self._consider(job.recipe.instance_id, job.recipe)

    def take(self, proved: ProofResult, writer: Writer) -> None:
        instance_id, proof, files = proved
        self.num_open, self.num_done = self.num_open - 1, self.num_done + 1
        if files is not None:  # before any row says so
            writer.keep_proof(instance_id, files)
        if not (proof.verified or proof.is_faulty) and self._stored.stands(instance_id):
            # It was made again only for its files, and a limit that it met now takes nothing from it.
            proof = self._proofs[instance_id]._replace(kept=None, error=proof.error)
        self._proofs[instance_id] = proof._replace(run_id=proof.run_id or writer.run_id)
        self._unrevised.add(instance_id)

    def revise(self, writer: Writer) -> Counter[str]:
        """Put the new proofs into the stored rows, and say how many more of this run's trials have each outcome.

        Trials go first. If the run is killed between the two, the proof counts as missing and is made again.
        """
        changes = writer.revise("trials", self._unrevised, self._fill_in)
        writer.revise("instances", self._unrevised, self._fill_in)
        self._unrevised.clear()
        return changes

    def _fill_in(self, row: Row) -> None:
        if isinstance(row, TrialRow):
            apply_proof(row, self._proofs.get(row.instance_id))
        elif isinstance(row, InstanceRow):
            row.take_proof(self._proofs.get(row.instance_id))

    def _hear_of_instance(self, row: InstanceRow) -> None:
        instance_id, board = row.instance_id, BoardSignature.of(row)
        if not self._boards.pop(instance_id, board).admits(board):
            self._claimed.discard(instance_id)
            self._consistent.discard(instance_id)
            if self._proofs.pop(instance_id, None):
                self._unrevised.add(instance_id)
        if instance_id in self._proofs or (self._terms and row.expected != Answer.CONSISTENT):
            self._boards[instance_id] = board
            self._fill_in(row)

    def _hear_of_trial(self, row: TrialRow) -> None:
        if row.instance_id not in self._boards or not proof_applies_to(row):
            return
        if row.answer == Answer.INCONSISTENT:
            self._claimed.add(row.instance_id)
        elif row.verified:
            self._consistent.add(row.instance_id)
        self._fill_in(row)

    def _calls_for_proof(self, instance_id: str) -> bool:
        """A board that is known to have a placement does not, unless a proof of it is there to be made again."""
        is_in_doubt = instance_id not in self._consistent or instance_id in self._proofs
        return is_in_doubt and instance_id in self._claimed and instance_id in self._boards

    def _consider(self, instance_id: str, source: Recipe | int) -> None:
        is_candidate = self._terms and instance_id not in self._ordered and self._calls_for_proof(instance_id)
        if is_candidate and self._stored.standing(instance_id).state is not State.REUSED:
            self._ordered.add(instance_id)
            self._orders.append((instance_id, source))
            self.num_open += 1
