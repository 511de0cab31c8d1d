"""The stored tables in the shape that the analysis works on."""

import os
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.core.files import PathLike
from pipeline.core.outcomes import EXPLAINED, Answer, Outputs, Termination
from pipeline.core.text import escape_surrogates, join_words
from pipeline.records.folder import SCHEMAS
from pipeline.records.reader import Results, is_superseded, load
from pipeline.records.rows import STAGES, parse_options, split_names
from pipeline.verification.references import Basis, Method

# Only the columns that the analysis reads are loaded: a million rows of the rest would be dead weight.
_UNUSED = {
    *("fingerprint", "run_id", "host", "core", "peak_rss_bytes"),
    *("num_revealed", "generate_wall_s", "reduce_wall_s"),
    *("inferable", "presolved_variables"),
    *("encoded_variables", "encoded_constraints", "conflicts", "decisions", "propagations", "restarts"),
    *("counters", "counting_route", "check_termination", "refuted_with"),
    *("also_verified_by", "also_verified_with", "proof_peak_rss_bytes"),
    *("proof_timeout_s", "proof_memory_mb", "proof_fingerprint", "proof_run_id"),
}
# For rows that were stored before generators declared which options say how large an instance is.
_UNDECLARED_SIZES = ("variables", "literals", "gates", "bits", "holes", "number", "tiles", "rows", "cols")
_FILES, _COMMAND = "files", "command"
GRID = "grid"  # in `trials.layout`, for an instance that has none
_MAX_LISTED_SUBJECTS, _MAX_LISTED_RESULTS = 2000, 30_000
_SHOWN_DIGITS = 8
_SETUP = ["task", "backend", "options", "presolve"]
SOURCE_ENDINGS = "source_termination", "reference_termination"
STAGE_COLUMNS = [f"{stage}_wall_s" for stage in STAGES]


@dataclass(frozen=True, eq=False)
class Data:
    """`trials.instance` is the position of each trial's instance, and `trials.setup` names what it ran.

    `trials.solver` is the backend, or the name of an outside solver.

    `trials.other_board` marks those that freed the output of an instance that has it asserted. `folder` is the place in
    `folders` that a row came from.

    A `subject` is a circuit in all its layouts, or a grid; they are numbered in the order of their names and sizes. A
    seeded sample of them `is_listed` on the page, whatever else is.
    """

    instances: pd.DataFrame
    trials: pd.DataFrame
    runs: list[dict[str, Any]]
    folders: Sequence[str] = ("DIR",)

    @property
    def replay_commands(self) -> list[str]:
        """For each folder, all of the command but the ids."""
        return [shlex.join(["sweeplab", "replay", folder]) for folder in self.folders]

    def of_instance(self, column: str) -> pd.Series:
        """A column of `instances`, for each trial."""
        values = self.instances[column].array.take(self.trials["instance"].to_numpy(), allow_fill=True)
        return pd.Series(values, index=self.trials.index)

    @cached_property
    def current(self) -> "Data":
        """With one row for each trial, though it was run under several limits. The checks look at all of them."""
        superseded = is_superseded(self.trials)
        return replace(self, trials=self.trials[~superseded].reset_index(drop=True)) if superseded.any() else self

    @cached_property
    def is_solved(self) -> pd.Series:
        """For each trial, whether it finished with an answer that is not known to be wrong."""
        return self.trials["termination"].isin([Termination.FINISHED]) & ~self.trials["is_wrong"]

    @cached_property
    def is_not_yet_known(self) -> pd.Series:
        """For each trial, whether it or its instance hit a limit that has since been raised for others."""
        trials = self.trials
        has_run, ending = trials["wall_s"].notna(), trials["termination"]
        is_built = self.of_instance("termination").isin([Termination.FINISHED])
        unknown = ~has_run & is_built & ending.isin([Termination.TIMEOUT, Termination.MEMORY, Termination.REFUSED])
        for stop, limit in ((Termination.TIMEOUT, "timeout_s"), (Termination.MEMORY, "memory_mb")):
            unknown |= has_run & ending.isin([stop]) & (trials[limit] < trials[limit].max()).astype(bool)
        return unknown

    @cached_property
    def paper(self) -> pd.DataFrame:
        return self.built("paper")

    def built(self, layout: str, columns: list[str] | None = None) -> pd.DataFrame:
        """The instances that were laid out this way."""
        chosen = self.instances["layout"].isin([layout]) & self.instances["rows"].notna()
        return self.instances.loc[chosen, columns or slice(None)]


def load_data(folders: Sequence[PathLike], digests: bool = False) -> Data:
    """The boards' `digests` are large, and needed only to set one folder against another."""
    unused = _UNUSED if digests or len(folders) > 1 else _UNUSED | {"board_sha256"}
    columns = {
        table: [name for name in schema.names if name not in unused and not name.endswith("cpu_s")]
        for table, schema in SCHEMAS.items()
    }
    return prepare_data(
        load(folders, columns, as_repetitions=True), [escape_surrogates(os.path.abspath(one)) for one in folders]
    )


def prepare_data(results: Results, folders: Sequence[str] = ("DIR",)) -> Data:
    instances, trials = results.instances, results.trials
    for rows in (instances, trials):
        rows["folder"] = rows.get("folder", np.int16(0))
    instances["area"] = instances["rows"] * instances["cols"]
    instances["size"] = instances["circuit_size"].fillna(instances["area"])
    is_from_before_the_axis = instances["layout"].notna() & instances["outputs"].isna()
    instances["outputs"] = instances["outputs"].mask(is_from_before_the_axis, str(Outputs.ASSERTED))
    instances["family"] = labelled(instances, ["generator", "parameters", "outputs", "size_options"], _families)
    _add_unrecorded_evidence(trials)
    trials["instance"] = pd.Index(instances["instance_id"]).get_indexer(trials["instance_id"])
    trials["setup"] = labelled(trials, _SETUP, setup_names)
    trials["solver"] = labelled(trials, ["backend", "options"], _solver_names)
    instances["is_related"] = ~instances["family"].str.fullmatch(rf"{_FILES}( outputs=\w+)?").astype(bool)
    if instances["name"].isna().any():
        stand_ins = pd.Series(labelled(instances, ["generator", "parameters"], _stand_in_names)).astype("string")
        instances["name"] = instances["name"].fillna(stand_ins)
    instances["subject"] = _subjects(instances)
    data = Data(instances, trials, results.runs, folders)
    trials["layout"] = data.of_instance("layout").fillna(GRID).astype("category")
    instances["is_listed"] = _sample(
        instances["subject"], results=trials.groupby(["layout", "setup"], observed=True).ngroups
    )
    trials["other_board"] = trials["free"].astype(bool) & ~data.of_instance("outputs").isin([Outputs.FREE])
    trials["is_wrong"] = _is_wrong(data).astype(bool)
    return data


def _add_unrecorded_evidence(trials: pd.DataFrame) -> None:
    """For verified rows of the release that had no `verified_by`.

    It checked a placement as we do, and the other tasks against the source circuit. But it checked "inconsistent" with
    the solver that gave that answer, which is no evidence.
    """
    is_old = (trials["verified"] & trials["verified_by"].isna()).fillna(False)
    is_consistent, is_solve = trials["answer"].isin([Answer.CONSISTENT]), trials["task"].isin(["solve"])
    trials.loc[is_old & ~is_consistent, "verified"] = pd.NA
    trials.loc[is_old & is_consistent & is_solve, ["verified_by", "verified_with"]] = Basis.PLACEMENT, Method.CHECKER
    trials.loc[is_old & is_consistent & ~is_solve, "verified_by"] = Basis.SOURCE_CIRCUIT


def _stand_in_names(rows: list[dict[str, Any]]) -> list[str]:
    """For rows from before instances had names."""
    parsed = [(row["generator"], parse_options(row["parameters"])) for row in rows]
    return [
        options["file"] if name == _FILES else label
        for (name, options), label in zip(parsed, named(parsed), strict=True)
    ]


def _subjects(instances: pd.DataFrame) -> pd.Series:
    """Numbered in the order of generator, size and name. Rows of an earlier release lack some of what sorts them."""
    identity = ["generator", "parameters", "outputs", "seed"]
    same = instances.groupby(identity, dropna=False, sort=False)
    keys = instances[[*identity, "sample"]].assign(
        **{name: same[name].transform("first") for name in ("size_value", "run_seed")}
    )
    order = ["generator", "size_value", "parameters", "outputs", "run_seed", "sample", "seed"]
    return keys.groupby(order, dropna=False).ngroup().astype(np.int32)


def _sample(subjects: pd.Series, results: int) -> pd.Series:
    """Whether each is among those that a page has room for, with so many `results` in a row."""
    room = min(_MAX_LISTED_SUBJECTS, _MAX_LISTED_RESULTS // max(1, results))
    ranks = np.random.default_rng(0).permutation(int(subjects.max()) + 1 if len(subjects) else 0)
    return pd.Series(ranks[subjects] < room, subjects.index)


def _is_wrong(data: Data) -> pd.Series:
    """An answer without evidence of its own is held to a verified one, and failing that to what was expected."""
    trials = data.trials
    refuted = trials["verified"].eq(False).fillna(False).astype(bool)
    answered = ~trials["answer"].isin([Answer.UNKNOWN]) & ~trials["other_board"]
    doubtful = answered & trials["verified"].isna()
    if not doubtful.any():
        return refuted
    proven = trials.loc[answered & trials["verified"].fillna(False), ["instance", "answer"]].drop_duplicates("instance")
    truth = proven.set_index("instance")["answer"].reindex(trials["instance"]).set_axis(trials.index)
    return refuted | (doubtful & (trials["answer"] != truth.fillna(data.of_instance("expected"))).fillna(False))


def has_crashed(rows: pd.DataFrame, *later_endings: str) -> pd.Series:
    """Whether a row, or a later phase of it that ran, ended in a crash or in a way that we do not know."""
    crashed = ~rows["termination"].isin(EXPLAINED)
    for column in later_endings:
        crashed |= rows[column].notna() & ~rows[column].isin(EXPLAINED)
    return crashed


def labelled(frame: pd.DataFrame, columns: list[str], name: Any) -> pd.Categorical:
    """A label for each row, worked out once for each distinct combination of the columns."""
    codes = frame.groupby(columns, dropna=False, sort=False).ngroup().to_numpy()
    distinct = frame[columns].iloc[np.unique(codes, return_index=True)[1]].to_dict("records")
    return pd.Categorical(name(distinct)).take(codes)


def _varying(options: list[tuple[str, dict[str, Any]]]) -> list[list[str]]:
    """For each (name, options), its `option=value` words, leaving out those that all of that name share."""
    entries = Counter(name for name, _ in options)
    uses = Counter((name, option, repr(value)) for name, values in options for option, value in values.items())
    return [
        [f"{k}={v}" for k, v in values.items() if uses[name, k, repr(v)] < entries[name]] for name, values in options
    ]


def named(options: list[tuple[str, dict[str, Any]]]) -> list[str]:
    return [" ".join([name, *words]) for (name, _), words in zip(options, _varying(options), strict=True)]


def _families(rows: list[dict[str, Any]]) -> list[str]:
    """The user's files are one family, but a design that is unrolled to several depths is a family of its own."""
    parsed = [(row["generator"], parse_options(row["parameters"])) for row in rows]
    depths = Counter(_design(options) for name, options in parsed if name == _FILES and "frames" in options)

    def family(name: str, options: dict[str, Any], size_options: Any) -> tuple[str, dict[str, Any]]:
        if name != _FILES:
            sizes = split_names(size_options) if isinstance(size_options, str) else _UNDECLARED_SIZES
            return name, {key: value for key, value in options.items() if key not in sizes}
        design = _design(options)
        if depths[design] > 1:  # of these options, a label shows only those that tell namesakes apart
            return design.file, {"top": design.top, "sha256": design.sha256[:_SHOWN_DIGITS]}
        return name, {}

    families = [family(*source, row["size_options"]) for source, row in zip(parsed, rows, strict=True)]
    return named([(name, options | asked(row)) for (name, options), row in zip(families, rows, strict=True)])


def asked(row: Mapping[str, Any]) -> dict[str, str]:
    """The `outputs` axis as one more option for a label. A grid has none."""
    return {"outputs": row["outputs"]} if isinstance(row["outputs"], str) else {}


class _Design(NamedTuple):
    file: str
    sha256: str
    top: str | None


def _design(options: dict[str, Any]) -> _Design:
    return _Design(options["file"], options["sha256"], options.get("top"))


def _solver(row: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """A backend and its options. An outside solver goes by the name that the user gave it, or else by its program's."""
    options = parse_options(row["options"])
    if row["backend"] != _COMMAND or not (argv := options.get("argv")):
        return row["backend"], options
    words = [escape_surrogates(str(word)) for word in argv]
    name = options.pop("name", None) or f"{_COMMAND} {os.path.basename(words[0])}"
    given = {option: value for option, value in options.items() if value is not None}
    return str(name), given | {"argv": f"[{join_words(words)}]"}


def _solver_names(rows: list[dict[str, Any]]) -> list[str]:
    """The backends, but with each outside solver as one of its own."""
    return [name for name, _ in map(_solver, rows)]


def setup_names(rows: list[dict[str, Any]]) -> list[str]:
    solvers = list(map(_solver, rows))
    names = []
    for row, (solver, _), words in zip(rows, solvers, _varying(solvers), strict=True):
        name = " ".join([solver if row["task"] == "solve" else f"task {row['task']}", *words])
        names.append(name if row["presolve"] else f"{name} raw")
    return names


# What the rows know of each instance's board, for those who will use it as a benchmark.


UNCONFIRMED = "unconfirmed"
DISPUTED = "disputed"


def known_answers(data: Data) -> pd.DataFrame:
    """By instance id: `expected`, the `evidence` for it, and a verified `count` of solutions if there is one.

    An answer is given if a trial's was verified. Failing that, the source circuit's or the generator's is given as
    unconfirmed. One that a finished trial contradicts without being refuted itself is not given.
    """
    instances = data.instances.set_index("instance_id")
    trials = data.trials
    answered = trials[
        ~trials["other_board"] & ~trials["answer"].isin([Answer.UNKNOWN]) & trials["verified"].fillna(True)
    ]
    verified = answered[answered["verified"].fillna(False)].sort_values("trial_id").groupby("instance_id")
    proven, counts = verified["answer"].first(), verified["count"]
    frame = pd.DataFrame(index=instances.index)
    frame["expected"] = proven.reindex(frame.index).fillna(instances["expected"])
    frame["evidence"] = verified["verified_by"].first().reindex(frame.index).fillna(UNCONFIRMED)
    frame["count"] = counts.first().where(counts.nunique() == 1)

    claims = pd.concat([answered.set_index("instance_id")["answer"], instances["expected"].dropna()])
    is_disputed = claims.groupby(level=0).nunique().reindex(frame.index) > 1
    frame.loc[frame["expected"].isna(), "evidence"] = None
    frame.loc[is_disputed, ["expected", "evidence", "count"]] = None, DISPUTED, None
    return frame.fillna({"expected": str(Answer.UNKNOWN)})
