"""`--proof`, for `solve` and `infer`."""

import argparse
import shlex
from typing import Any

from pipeline.core.errors import LimitError
from pipeline.formats.overwrite_guard import check_output
from pipeline.solving.proofs.writer import ProofRequest
from pipeline.verification.proofs import CNF_NAME, PROOF_NAME
from pipeline.workflows.boards import ProofOutcome


def add_argument(parser: argparse.ArgumentParser, of_what: str) -> None:
    parser.add_argument(
        "--proof", metavar="DIR", help=f"write {CNF_NAME} and a DRAT proof {of_what}; see `sweeplab check`"
    )


def request_from(args: argparse.Namespace) -> ProofRequest | None:
    if args.proof is None:
        return None
    request = ProofRequest.of(args.proof, args.presolve, args.timeout)
    for name in (CNF_NAME, PROOF_NAME):
        check_output(request.folder / name)
    return request


def status(outcome: ProofOutcome | None) -> int:
    return LimitError.exit_status if outcome is not None and outcome.written is None else 0


def facts(outcome: ProofOutcome | None) -> dict[str, Any]:
    if outcome is None:
        return {}
    if outcome.written is None:
        return {"proof": None, "unproved": outcome.reason}
    return {"proof": {"folder": str(outcome.folder), **outcome.written._asdict()}}


def in_words(outcome: ProofOutcome, args: argparse.Namespace, has_certificate: bool = False) -> str:
    if (written := outcome.written) is None:
        return f"unproved: {outcome.reason}"
    basis = "the clues and the mine total" if written.uses_total else "the clues alone"
    size = f"{written.lemmas:,} lemma(s) in {written.proof_bytes:,} bytes"
    command = _check_command(args) + (["--certificate", args.certificate] if has_certificate else [])
    return f"proof: {size}, from {basis}. To check it: {shlex.join(command)}"


def _check_command(args: argparse.Namespace) -> list[str]:
    """With the options that say how to read the board."""
    command = ["sweeplab", "check", args.board, args.proof]
    for name in ("format", "click", "game", "labels", "mines"):
        if (value := getattr(args, name)) is not None:
            command += [f"--{name}", ",".join(map(str, value)) if name == "click" else str(value)]
    return [*command, "--ignore-total"] if args.ignore_total else command
