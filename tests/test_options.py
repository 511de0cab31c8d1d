"""Validating a plugin's options against its signature. Ids hash the result, so its exact types matter."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal, TypedDict, Unpack

import numpy as np
import pytest

from pipeline import InputError, Range, Size
from pipeline.core.plugins import validate_options


class Tuning(TypedDict, total=False):
    seed: Annotated[int, Range(0)]


def plugin(
    seed,
    *,
    size: Annotated[int, Range(1, 64), Size] = 4,
    ratio: float = 2,
    depth: Annotated[int | None, Range(1)] = None,
    copy: bool = False,
    model_name: str = "a",
    shape: Literal["tall", "wide"] = "tall",
    path: Path = "unchecked",
    extra=(),
    **tuning: Unpack[Tuning],
): ...


@pytest.mark.parametrize(
    ("option", "given", "expected"),
    [
        ("size", 8.0, 8),
        ("size", np.int32(8), 8),
        ("ratio", 1, 1.0),
        ("ratio", np.float64(0.5), 0.5),
        ("depth", 1e9, 10**9),
        ("depth", None, None),
        ("copy", True, True),
        ("path", 1.0, 1.0),
        ("extra", [True, 1], [True, 1]),
        ("seed", 0.0, 0),
    ],
)
def test_a_number_gets_its_declared_type_and_nothing_else_is_converted(option, given, expected):
    assert repr(validate_options(plugin, {option: given}, "mine")[option]) == repr(expected)


def test_defaults_are_converted_too_and_an_unset_tuning_option_is_left_out():
    options = validate_options(plugin, {"seed": None}, "mine")
    assert repr(options["ratio"]) == "2.0" and "seed" not in options


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"size": "1"}, "mine.size must be a whole number, not '1'"),
        ({"size": True}, "mine.size must be a whole number, not True"),
        ({"size": 2.5}, "mine.size must be a whole number, not 2.5"),
        ({"size": 65}, "mine.size must be at most 64, not 65"),
        ({"size": None}, "mine.size needs a value"),
        ({"ratio": float("inf")}, "mine.ratio must be a number, not inf"),
        ({"depth": 0}, "mine.depth must be at least 1, not 0"),
        ({"copy": 1}, "mine.copy must be true or false, not 1"),
        ({"model_name": 1}, "mine.model_name must be text, not 1"),
        ({"shape": "round"}, "mine.shape: unknown value 'round'; choose from tall, wide"),
        ({"sead": 1}, "unknown option 'mine.sead'; did you mean 'mine.seed'?"),
    ],
)
def test_a_bad_option_is_named_with_its_value(given, message):
    with pytest.raises(InputError) as raised:
        validate_options(plugin, given, "mine")
    assert str(raised.value) == message


def test_an_option_without_a_default_must_be_given():
    def needy(seed, *, anything): ...

    with pytest.raises(InputError, match=r"^mine\.anything needs a value$"):
        validate_options(needy, {}, "mine")


def test_work_without_options_does_not_import_pydantic():
    script = """
import sys
from pipeline import Circuit, count, reduce, solve
board = reduce(Circuit(["x"], [("not", [0])], {"out": 1}), planted=0).board
assert solve(board, backend="kissat").answer == "consistent" and count(board) == 1
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_choice_is_kept_as_it_was_given_because_ids_hash_it():
    def grid(seed, *, share: Literal[0.5, 1.0] = 0.5): ...

    assert repr(validate_options(grid, {"share": 1}, "grid")) == "{'share': 1}"
