"""The stored tables, with the derived columns that the checks and the report use."""

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.analysis.formulas import FormulaFit, fit_formulas
from pipeline.analysis.measures import WALL_TIME, Measure
from pipeline.core.errors import EXPLAINED, FREE_OUTPUTS, Answer, InputError, Termination
from pipeline.core.files import PathLike
from pipeline.core.text import escape_surrogates, join_words
from pipeline.records.folder import SCHEMAS, Store
from pipeline.records.reader import SETUP, SHOWN_HASH_DIGITS, Results, is_superseded, load_for_analysis
from pipeline.records.rows import label_variants, parse_options, split_names

FILES = "files"  # the generator that reads the user's files
GRID = "grid"  # the value of `trials.layout` for an instance that has no layout
CENSORED_ENDINGS = Termination.TIMEOUT, Termination.MEMORY
LIMIT_ENDINGS = *CENSORED_ENDINGS, Termination.REFUSED
SOURCE_ENDINGS = "source_termination", "reference_termination"  # the columns for the phases after building
UNCONFIRMED, DISPUTED = "unconfirmed", "disputed"

# These columns are not loaded, because the analysis does not read them and a folder may have millions of rows.
_UNUSED = {
    *("fingerprint", "host", "core", "peak_rss_bytes"),
    *("num_revealed", "generate_wall_s", "reduce_wall_s"),
    *("inferable", "presolved_variables"),
    *("encoded_variables", "encoded_constraints", "conflicts", "decisions", "propagations", "restarts"),
    *("counters", "counting_route", "check_termination", "refuted_with"),
    *("also_verified_by", "also_verified_with", "proof_peak_rss_bytes"),
    *("proof_timeout_s", "proof_memory_mb", "proof_fingerprint", "proof_run_id"),
    *(name for schema in SCHEMAS.values() for name in schema.names if name.endswith("cpu_s")),
}
_COMMAND, _AUTO = "command", "auto"
_BEFORE_THE_SEARCH = "extract", "presolve", "encode", "load"
_MAX_LISTED_SUBJECTS, _MAX_LISTED_TRIALS = 2000, 30_000
_MAX_LISTED_REPEATS = 200  # trials of one setup on one instance

_Record = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Data:
    """The rows of one or more results folders. Both tables get `folder`, an index into `folders`, and these columns:

    instances
        area         The number of cells.
        family       A label shared by the instances of a generator that differ only in size and seed.
        is_related   False for the user's files, unless they are one design unrolled to several depths.
        subject      A number shared by the layouts of one circuit. Each grid has its own.
        is_listed    Whether the subject is in the seeded sample that the page lists and plots.
    trials
        instance     The position of the trial's instance, or -1 if that row is missing.
        layout       The instance's layout, or `GRID`.
        setup        A label for the task, backend, options and presolve. The solver seeds of a setup share one.
        seeded_setup The same with the solver seed, if that varies.
        solver       The backend, or the name of an outside solver or a player.
        other_board  Whether the trial freed an output that its instance asserts, and so ran on a different board.
        is_wrong     Whether the answer is known to be wrong.

    `measure` is what rankings and plots compare.
    """

    instances: pd.DataFrame
    trials: pd.DataFrame
    runs: list[dict[str, Any]]
    folders: Sequence[str] = ("DIR",)
    measure: Measure = WALL_TIME

    @property
    def replay_commands(self) -> list[str]:
        """The `sweeplab replay` command of each folder, without the ids."""
        return [shlex.join(["sweeplab", "replay", folder]) for folder in self.folders]

    def of_instance(self, column: str) -> pd.Series:
        """Return a column of `instances`, with one value for each trial."""
        values = self.instances[column].array.take(self.trials["instance"].to_numpy(), allow_fill=True)
        return pd.Series(values, index=self.trials.index)

    @cached_property
    def current(self) -> "Data":
        """The same data without superseded trials. The report counts these rows, while the checks look at all."""
        superseded = is_superseded(self.trials)
        return replace(self, trials=self.trials[~superseded].reset_index(drop=True)) if superseded.any() else self

    @cached_property
    def without_games(self) -> "Data":
        """The same data without the trials that play, whose times are those of a whole batch."""
        plays = self.trials["player"].notna()
        return replace(self, trials=self.trials[~plays]) if plays.any() else self

    @property
    def has_only_games(self) -> bool:
        return len(self.trials) > 0 and not len(self.without_games.trials)

    @cached_property
    def is_by_older_player(self) -> pd.Series:
        """For each trial, whether it is a batch of games whose board and player have since been run with other code.

        A run replaces only the stale rows that it plans, and the others must not be pooled with the new player's.
        """
        trials = self.trials
        if "fingerprint" not in trials or any(run["config"].get("reuse_stale") for run in self.runs[-1:]):
            return pd.Series(False, trials.index)
        batches = trials.assign(parameters=self.of_instance("parameters"))[trials["player"].notna()]
        groups = batches.sort_values("run_id").groupby(["folder", "parameters", "setup"], observed=True)
        is_older = groups["fingerprint"].transform("last").reindex(batches.index) != batches["fingerprint"]
        return is_true(is_older.reindex(trials.index))

    @cached_property
    def is_solved(self) -> pd.Series:
        """For each trial, whether it finished with an answer that is not known to be wrong."""
        return self.trials["termination"].isin([Termination.FINISHED]) & ~self.trials["is_wrong"]

    @cached_property
    def board_answers(self) -> pd.Series:
        """Whether each instance that a trial has answered is consistent, indexed like the instances."""
        trials = self.trials
        chosen = self.is_solved & ~trials["other_board"] & ~trials["answer"].isin([Answer.UNKNOWN, Answer.PLAYED])
        chosen &= trials["instance"] >= 0
        return trials["answer"][chosen].isin([Answer.CONSISTENT]).groupby(trials["instance"][chosen]).max()

    @cached_property
    def is_not_yet_known(self) -> pd.Series:
        """For each trial, whether it or its instance hit a limit that has since been raised for its task."""
        trials = self.trials
        has_run, ending = trials["wall_s"].notna(), trials["termination"]
        is_stopped = ending.isin(LIMIT_ENDINGS)
        if not is_stopped.any():
            return is_stopped
        unknown = is_stopped & ~has_run & self.of_instance("termination").isin([Termination.FINISHED])
        for stop, limit in ((Termination.TIMEOUT, "timeout_s"), (Termination.MEMORY, "memory_mb")):
            highest = trials[limit].groupby(trials["task"], observed=True).transform("max")
            unknown |= has_run & ending.isin([stop]) & (trials[limit] < highest).astype(bool)
        return unknown

    @cached_property
    def is_censored(self) -> pd.Series:
        """For each trial, whether it began and then ran out of time or memory."""
        return self.trials["termination"].isin(CENSORED_ENDINGS) & self.trials["wall_s"].notna()

    def observed(self, measure: Measure) -> pd.Series:
        """Return each solved trial's measure, and each censored trial's lower bound, which is infinite if it has none.

        Only the whole trial and its search have a bound. A trial that ran out of memory counts as reaching the time
        limit. Any other trial has NaN, as has one that ended before its search, if that is what is measured.
        """
        trials, bound, clock = self.trials, np.inf, measure.column.removeprefix("solve_")
        if clock in ("wall_s", "cpu_s"):
            bound = trials["timeout_s"]
            if clock == "cpu_s":  # the limit is on wall time, some of which the trial may have spent waiting
                bound = bound.mask(trials["termination"].isin([Termination.TIMEOUT]), trials["cpu_s"].fillna(np.inf))
            if clock != measure.column:
                # A trial reports its stage times when its search begins, so one without `encode` never began searching.
                left = bound - trials[[f"{stage}_{clock}" for stage in _BEFORE_THE_SEARCH]].sum(axis=1)
                bound = left.where(trials["encode_wall_s"].notna())
        return trials[measure.column].astype(float).where(self.is_solved).mask(self.is_censored, bound)

    @cached_property
    def ceiling(self) -> float:
        """The measure's ceiling over the trials that solve, which are the ones that are ranked."""
        columns = list({"timeout_s", self.measure.column})
        return self.measure.ceiling(self.trials.loc[self.trials["task"].isin(["solve"]), columns])

    @cached_property
    def lacks_measure(self) -> pd.Series:
        """For each trial, whether its setup does not report the measure, as Kissat does not report its conflicts."""
        trials = self.trials
        if self.measure == WALL_TIME:
            return pd.Series(False, trials.index)
        facts = pd.DataFrame({"searched": self.is_solved & trials["solve_wall_s"].notna()})
        facts = facts.assign(reported=trials[self.measure.column].notna()).groupby(trials["setup"], observed=True)
        return facts["searched"].transform("any") & ~facts["reported"].transform("any")

    @cached_property
    def is_listed(self) -> pd.Series:
        """For each trial, whether the page lists it if it lists its instance."""
        return self.trials.groupby(["instance", "setup"], observed=True).cumcount() < _MAX_LISTED_REPEATS

    @cached_property
    def sizes(self) -> pd.DataFrame:
        """Each instance's `size`, and the `option` that it is a value of.

        That is the size option that the study swept, or the product of several. Without one, it is gates or cells.
        """
        instances = self.instances
        unit = np.where(instances["circuit_size"].notna(), "gates", "cells")
        sizes = pd.DataFrame(
            {"size": instances["circuit_size"].fillna(instances["area"]).astype(float), "option": unit}
        )
        related = instances.loc[instances["is_related"], ["generator", "size_options"]]
        for (_, names), rows in related.groupby(["generator", "size_options"]).groups.items():
            if isinstance(names, str):
                sizes.loc[rows, "option"], sizes.loc[rows, "size"] = _swept_size(instances, rows, split_names(names))
        return sizes.astype({"option": "category"})

    @cached_property
    def swept(self) -> dict[str, list[float]]:
        """The values, in order, of each numeric option to which some generator gives more than one."""
        values: dict[tuple[str, str], set[float]] = defaultdict(set)
        for generator, text in self.instances[["generator", "parameters"]].drop_duplicates().itertuples(index=False):
            for option, value in parse_options(text).items():
                if type(value) in (int, float) and option.isascii() and option.isidentifier():
                    values[option, generator].add(value)
        swept: dict[str, list[float]] = {}
        for (option, _), own in sorted(values.items()):
            if len(own) > 1:
                swept[option] = sorted(own.union(swept.get(option, ())))
        return swept

    @cached_property
    def formula_fits(self) -> list[FormulaFit]:
        return fit_formulas(self.instances, self.runs)


def load_data(folders: Sequence[PathLike], digests: bool = False, measure: Measure = WALL_TIME) -> Data:
    """Load results folders. The boards' `digests` are large, and are needed only to compare folders."""
    omitted = _UNUSED - {measure.column, f"source_{measure.column}"}
    if measure.column == "solve_cpu_s":  # for `observed`
        omitted -= {"cpu_s", *(f"{stage}_cpu_s" for stage in _BEFORE_THE_SEARCH)}
    if len(folders) == 1:
        omitted |= {"run_id"} if digests else {"run_id", "board_sha256"}
    runs = (run for folder in folders for run in Store.existing(folder).runs())
    if any("play" in run.get("coverage", {}).get("task", ()) for run in runs):
        omitted -= {"run_id", "fingerprint"}  # for `is_by_older_player`
    results = load_for_analysis(folders, omitted)
    if measure != WALL_TIME and not results.trials[measure.column].count():
        raise InputError(f"--measure: no trial has a value of {measure.column}")
    return prepare_data(results, [escape_surrogates(os.path.abspath(one)) for one in folders], measure)


def prepare_data(results: Results, folders: Sequence[str] = ("DIR",), measure: Measure = WALL_TIME) -> Data:
    """Add the derived columns to the tables of `results`, in place."""
    instances, trials = results.instances, results.trials
    data = Data(instances, trials, results.runs, folders, measure)
    for rows in (instances, trials):
        if "folder" not in rows:
            rows["folder"] = np.int16(0)
    instances["area"] = instances["rows"] * instances["cols"]
    instances["family"] = label_rows(instances, ["generator", "parameters", "outputs", "size_options"], _family_names)
    instances["is_related"] = ~instances["family"].str.fullmatch(rf"{FILES}( outputs=\w+)?").astype(bool)
    instances["subject"] = _number_subjects(instances)
    trials["instance"] = pd.Index(instances["instance_id"]).get_indexer(trials["instance_id"])
    trials["layout"] = data.of_instance("layout").fillna(GRID).astype("category")
    trials["seeded_setup"] = label_rows(trials, SETUP, setup_names)
    trials["setup"] = label_rows(trials, SETUP, partial(setup_names, without=["seed"]))
    trials["solver"] = label_rows(trials, ["backend", "options"], lambda rows: [_solver(row)[0] for row in rows])
    trials["other_board"] = trials["free"].astype(bool) & ~data.of_instance("outputs").isin(FREE_OUTPUTS)
    trials["is_wrong"] = _is_wrong(data).astype(bool)
    subjects = instances["subject"].to_numpy()
    most_trials = np.bincount(subjects, np.bincount(trials["instance"] + 1, minlength=len(subjects) + 1)[1:], 1).max()
    instances["is_listed"] = _sample_subjects(subjects, int(most_trials))
    return data


def has_crashed(rows: pd.DataFrame, *later_endings: str) -> pd.Series:
    """Return whether each row, or a later phase of it, ended in a crash or in a way unknown to this release."""
    crashed = ~rows["termination"].isin(EXPLAINED)
    for column in later_endings:
        crashed |= rows[column].notna() & ~rows[column].isin(EXPLAINED)
    return crashed


def is_false(column: pd.Series) -> pd.Series:
    """Return where a nullable boolean column is false, as opposed to true or null."""
    return pd.Series(~column.to_numpy(bool, na_value=True), column.index)


def is_true(column: pd.Series) -> pd.Series:
    return pd.Series(column.to_numpy(bool, na_value=False), column.index)


def _is_wrong(data: Data) -> pd.Series:
    """An unverified answer is compared with a verified answer for its instance, or else with the expected answer."""
    trials = data.trials
    refuted = is_false(trials["verified"])
    answered = ~trials["answer"].isin([Answer.UNKNOWN]) & ~trials["other_board"]
    unverified = answered & trials["verified"].isna()
    if not unverified.any():
        return refuted
    verified = trials.loc[answered & is_true(trials["verified"]), ["instance", "answer"]].drop_duplicates("instance")
    truth = verified.set_index("instance")["answer"].reindex(trials["instance"]).set_axis(trials.index)
    return refuted | (unverified & is_true(trials["answer"] != truth.fillna(data.of_instance("expected"))))


def known_answers(data: Data) -> pd.DataFrame:
    """Return, by instance id, the `expected` answer, the `evidence` for it and any verified `count` of solutions.

    A verified answer of a trial is preferred. Otherwise the answer of the source circuit or the generator is given as
    `UNCONFIRMED`. If answers that have not been refuted contradict each other, the evidence is `DISPUTED`.
    """
    instances, trials = data.instances.set_index("instance_id"), data.trials
    answered = trials[~trials["other_board"] & ~trials["answer"].isin([Answer.UNKNOWN]) & ~is_false(trials["verified"])]
    verified = answered[is_true(answered["verified"])].sort_values("trial_id").groupby("instance_id")
    frame = pd.DataFrame(index=instances.index)
    frame["expected"] = verified["answer"].first().reindex(frame.index).fillna(instances["expected"])
    frame["evidence"] = verified["verified_by"].first().reindex(frame.index).fillna(UNCONFIRMED)
    frame["count"] = verified["count"].first().where(verified["count"].nunique() == 1)

    claims = pd.concat([answered.set_index("instance_id")["answer"], instances["expected"].dropna()])
    is_disputed = claims.groupby(level=0).nunique().reindex(frame.index) > 1
    frame.loc[frame["expected"].isna(), "evidence"] = None
    frame.loc[is_disputed, ["expected", "evidence", "count"]] = None, DISPUTED, None
    return frame.fillna({"expected": str(Answer.UNKNOWN)})


def _number_subjects(instances: pd.DataFrame) -> np.typing.NDArray[np.int32]:
    """Number the circuits and grids in the order of their generator, size and parameters."""
    subjects = _group_numbers(instances, ["generator", "parameters", "outputs", "seed"])
    if not subjects.any():  # there is at most one
        return subjects.astype(np.int32)
    order = ["generator", "size_value", "parameters", "outputs", "run_seed", "sample", "seed"]
    in_order = instances[order].groupby(subjects).first().sort_values(order).index
    return np.argsort(in_order.to_numpy()).astype(np.int32)[subjects]


def _swept_size(instances: pd.DataFrame, rows: pd.Index, options: list[str]) -> tuple[str, pd.Series]:
    """Return the name and the values of the size of some rows. `options` has the size options and those zipped in."""
    values = pd.DataFrame({one: instances.get(f"param_{one}") for one in options}, instances.index).loc[rows]
    values = values.apply(pd.to_numeric, errors="coerce").astype(float)
    varying, stored = values.loc[:, values.nunique() > 1], instances.loc[rows, "size_value"]
    for option, own in varying.items():
        if len(varying.columns) == 1 or own.equals(stored):
            return option, own
    product = values.prod(axis=1, min_count=1)
    size = stored.fillna(product)
    return " \N{MULTIPLICATION SIGN} ".join(options) if len(options) == 1 or size.equals(product) else "size", size


def _sample_subjects(subjects: np.typing.NDArray[np.int32], trials_each: int) -> np.typing.NDArray[np.bool_]:
    """Choose as many subjects as the page has room for, and return whether each of `subjects` is chosen."""
    room = np.clip(_MAX_LISTED_TRIALS // max(1, trials_each), 1, _MAX_LISTED_SUBJECTS)
    ranks = np.random.default_rng(0).permutation(subjects.max(initial=-1) + 1)
    return ranks[subjects] < room


# Labels


def label_rows(frame: pd.DataFrame, columns: list[str], label: Callable[[list[_Record]], list[str]]) -> pd.Categorical:
    """Label each row. `label` is called once, with the distinct combinations of values in `columns`."""
    groups = _group_numbers(frame, columns)
    first_rows = np.unique(groups, return_index=True)[1]
    distinct = zip(*(frame[name].array.take(first_rows).tolist() for name in columns), strict=True)
    labels = label([dict(zip(columns, values, strict=True)) for values in distinct])
    return pd.Categorical(labels, sorted(set(labels), key=_natural_order)).take(groups)


def _natural_order(label: str) -> tuple[str, str]:
    """Sort whole numbers by their value, so that n=4 comes before n=16."""
    return re.sub(r"(?<![.\d])\d+", lambda digits: digits[0].zfill(20), label), label


def _group_numbers(frame: pd.DataFrame, columns: list[str]) -> np.typing.NDArray[np.intp]:
    """Number the distinct combinations of values as they appear, like `ngroup` but with less overhead."""
    groups = np.zeros(len(frame), np.intp)
    for name in columns:
        codes, values = pd.factorize(frame[name].array, use_na_sentinel=False)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups


def outputs_option(row: Mapping[str, Any]) -> dict[str, str]:
    """Return the `outputs` axis as one more option for a label. A grid has none."""
    return {"outputs": row["outputs"]} if isinstance(row["outputs"], str) else {}


class _Design(NamedTuple):
    file: str
    sha256: str
    top: str | None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "_Design":
        return cls(options["file"], options["sha256"], options.get("top"))


def _family_names(rows: list[_Record]) -> list[str]:
    """The user's files are one family, except that a design unrolled to several depths is a family of its own."""
    recipes = [(row["generator"], parse_options(row["parameters"])) for row in rows]
    depths = Counter(_Design.of(options) for name, options in recipes if name == FILES and "frames" in options)
    families = []
    for row, (name, options) in zip(rows, recipes, strict=True):
        if name != FILES:
            sizes = split_names(row["size_options"]) if isinstance(row["size_options"], str) else []
            shared = {key: value for key, value in options.items() if key not in sizes}
        elif depths[design := _Design.of(options)] > 1:
            # The label shows these options only if two designs have the same file name.
            name, shared = design.file, {"top": design.top, "sha256": design.sha256[:SHOWN_HASH_DIGITS]}
        else:
            shared = {}
        families.append((name, shared | outputs_option(row)))
    return label_variants(families)


def _solver(row: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return a trial's solver and options. A player counts as a solver.

    An outside solver has the name that the user gave it, or its program's.
    """
    options = parse_options(row["options"])
    if "player" in options and row["backend"] == _AUTO:
        return str(options.pop("player")), options
    if row["backend"] != _COMMAND or not (argv := options.get("argv")):
        return row["backend"], options
    words = [escape_surrogates(str(word)) for word in argv]
    name = options.pop("name", None) or f"{_COMMAND} {os.path.basename(words[0])}"
    given = {option: value for option, value in options.items() if value is not None}
    return str(name), given | {"argv": f"[{join_words(words)}]"}


def setup_names(rows: list[_Record], without: Collection[str] = ()) -> list[str]:
    """Label setups by their solver or task, the options that tell them apart, and "raw" if presolve is off."""
    solvers = [
        (solver, {name: value for name, value in options.items() if name not in without})
        for solver, options in map(_solver, rows)
    ]
    names = []
    for row, (solver, _), label in zip(rows, solvers, label_variants(solvers), strict=True):
        name = label if row["task"] in ("solve", "play") else f"task {row['task']}{label.removeprefix(solver)}"
        names.append(name if row["presolve"] else f"{name} raw")
    return names
