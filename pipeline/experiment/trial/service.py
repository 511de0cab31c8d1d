"""The sandbox's children: each takes requests, and answers them with announcements, deliveries and a final `Done`."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pipeline.core.cpus import pinned_to
from pipeline.experiment.trial.job import Job, Limits
from pipeline.experiment.trial.runner import Runner
from pipeline.process.child import Channel

# A worker of a shared cluster outlives the run, and should not keep this process. But the wait must outlast the start
# of all the others on a crowded machine, or each retires before its next batch and they never stop starting.
_IDLE_S = 120


class Request(NamedTuple):
    """Work on these jobs for about `seconds`, on this `core` if any."""

    jobs: Sequence[Job]
    limits: Limits
    seconds: float
    core: int | None = None


class Done(NamedTuple):
    """A spoilt child holds memory that would count against the next trial, and exits."""

    is_spoilt: bool


def serve(channel: Channel) -> None:
    runner = Runner(channel.send)
    for request in _requests(channel):
        runner.run(request.jobs, request.limits, request.seconds)
        channel.send(Done(runner.is_spoilt))
        if runner.is_spoilt:
            return


def serve_proofs(channel: Channel) -> None:
    from pipeline.experiment.trial.prover import Prover  # which the process that runs trials must not carry

    prover = Prover(channel.send)
    for request in _requests(channel):
        prover.run(request.jobs, request.limits, request.seconds)
        channel.send(Done(prover.is_spoilt))
        if prover.is_spoilt:
            return


def _requests(channel: Channel) -> Iterator[Request]:
    while channel.is_ready(_IDLE_S):
        request = channel.receive()
        with pinned_to(request.core):
            yield request
