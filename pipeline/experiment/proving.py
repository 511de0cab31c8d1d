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
from collections.abc import Callable, Collection, Iterable, Mapping

from pipeline.core.outcomes import Answer
from pipeline.experiment.standing import Standing, State
from pipeline.experiment.stored_proofs import StoredProofs
from pipeline.experiment.trial.job import BoardFacts, Delivery, Job, ProofDelivery, ProofOrder, Recipe
from pipeline.records.proofs import apply_proof, proof_applies_to
from pipeline.records.rows import InstanceRow, Row, TrialRow
from pipeline.records.writer import Writer


class Proofs:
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
        self.counts: Counter[Standing] = Counter()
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
                return Job(recipe, [], proof=ProofOrder(self._terms, self._boards[instance_id]))
            self.num_open -= 1  # a placement has turned up since
        return None

    def job_ahead(self) -> None:
        return None

    def hear(self, batch: Iterable[Job], rows: Delivery) -> None:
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

    def take(self, proved: ProofDelivery, writer: Writer) -> None:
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
        instance_id, board = row.instance_id, BoardFacts.of(row)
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
