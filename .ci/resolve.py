"""Checks that every requirement but pyganak has wheels for glibc 2.28, on each Python that we support.

    python .ci/resolve.py [REQUIREMENT...]     any that are given are resolved too

It installs nothing, and asks whichever index pip is set up with. pyganak is the control: if that resolves, either the
check is blind or `ganak-platforms` in pyproject.toml is out of date. pip picks wheels for the target, but reads
environment markers as for the Python that runs it.
"""

import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PYTHONS = ("3.11", "3.12", "3.13")
GLIBC_MINOR = 28  # RHEL and Rocky 8
PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(5, GLIBC_MINOR + 1))]
EXTRAS = ("dev", "test", "verilog", "workflow")
# Hydra and Snakemake need these, which come only as source. They are plain Python, so a wheel made here fits anywhere.
SOURCE_ONLY = ("antlr4-python3-runtime==4.9.*", "connection_pool")


def pip(*arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def resolve(requirements: list[str], python: str, wheels: str) -> subprocess.CompletedProcess[str]:
    target = [f"--python-version={python}", *(f"--platform={platform}" for platform in PLATFORMS)]
    dry_run = "install", "--dry-run", "--ignore-installed", f"--target={wheels}/unused"
    return pip(*dry_run, "--only-binary=:all:", f"--find-links={wheels}", *target, *requirements)


def main(more: list[str]) -> int:
    config = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    extras = config["project"]["optional-dependencies"]
    optional = [one for extra in EXTRAS for one in extras[extra] if not one.startswith("sweeplab[")]
    requirements = [*config["tool"]["sweeplab"]["dependencies"], *optional, *more]
    with tempfile.TemporaryDirectory() as wheels, ThreadPoolExecutor() as threads:
        if (built := pip("wheel", "--no-deps", f"--wheel-dir={wheels}", *SOURCE_ONLY)).returncode:
            print(built.stdout)
            return 1
        control = threads.submit(resolve, extras["ganak"], PYTHONS[0], wheels)
        outcomes = list(threads.map(lambda python: resolve(requirements, python, wheels), PYTHONS))
    for python, outcome in zip(PYTHONS, outcomes, strict=True):
        verdict = f"FAILED\n{outcome.stdout}" if outcome.returncode else f"{len(requirements)} requirements resolve"
        print(f"glibc 2.{GLIBC_MINOR}, Python {python}: {verdict}")
    is_refused = "No matching distribution found for pyganak" in control.result().stdout
    print("pyganak does not resolve, as expected" if is_refused else f"The control FAILED\n{control.result().stdout}")
    return 0 if is_refused and not any(outcome.returncode for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
