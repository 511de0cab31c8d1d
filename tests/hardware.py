"""Helpers for the tests of circuit files: ABC and Yosys as references, and the command run in this process."""

import shutil
import subprocess
import warnings
from types import SimpleNamespace

import pytest

from pipeline import InputError
from pipeline.cli import main
from pipeline.formats.circuits import verilog
from pipeline.formats.circuits.files import parse_circuit
from pipeline.formats.io import ReadOptions, Source

ABC = shutil.which("berkeley-abc") or shutil.which("yosys-abc")
needs_abc = pytest.mark.skipif(not ABC, reason="ABC is not on the PATH")


def _why_no_yosys():
    try:
        verilog.yosys_command()
    except InputError as error:
        return str(error)
    return ""


needs_yosys = pytest.mark.skipif(bool(_why_no_yosys()), reason=_why_no_yosys())
quiet_notes = pytest.mark.filterwarnings("ignore::pipeline.FormatWarning")


def parse(text, format=None, **options):
    data = text if isinstance(text, bytes) else text.encode()
    return parse_circuit(Source("f", data), ReadOptions(format, **options))


def parse_silently(text, **options):
    with warnings.catch_warnings(action="error"):
        return parse(text, **options)


def abc(folder, script):
    return subprocess.run([ABC, "-c", script], cwd=folder, capture_output=True, text=True, check=True).stdout


def cec(folder, first, second, flags=""):
    """Return whether ABC finds two files in `folder` equivalent."""
    output = abc(folder, f"cec {flags} {first} {second}")
    assert "Networks are equivalent" in output or "NOT EQUIVALENT" in output, output
    return "Networks are equivalent" in output


def run_yosys(folder, script):
    subprocess.run([*verilog.yosys_command(), "-q", "-p", script], cwd=folder, capture_output=True, check=True)


def bits(word, value, width):
    return {f"{word}[{place}]": bool(value >> place & 1) for place in range(width)}


def number(values, word):
    return sum(value << int(name[len(word) + 1 : -1]) for name, value in values.items() if name.startswith(f"{word}["))


def command(capsys, *arguments, status=0):
    with warnings.catch_warnings(action="always"):
        found = main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    assert found == status, out + err
    return SimpleNamespace(out=out, err=err)
