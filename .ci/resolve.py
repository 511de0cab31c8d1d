"""Check that the locked requirements have wheels for glibc 2.28, on each Python that we support.

It installs nothing. pyganak is left out, and then serves as the control: if it resolves, either this check cannot fail
or `ganak-platforms` in pyproject.toml is out of date. The check also fails if a requirement is not in the lock file.

It resolves with uv, as `make lock` does, so set UV_DEFAULT_INDEX if you install from a mirror.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHONS = ("3.11", "3.12", "3.13")
PLATFORM = "x86_64-manylinux_2_28"  # RHEL and Rocky 8
EXTRAS = ("dev", "docs", "test", "verilog", "workflow")
# Hydra and Snakemake need these, which come only as source. They are plain Python, so they build anywhere.
SOURCE_ONLY = ("antlr4-python3-runtime", "connection-pool")


def resolve(requirements: list[str], python: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", f"--constraints={ROOT / 'requirements.lock'}"]
    command += [f"--python-version={python}", f"--python-platform={PLATFORM}", "--only-binary=:all:"]
    command += [f"--no-binary={name}" for name in SOURCE_ONLY]
    return subprocess.run(command, input="\n".join(requirements), capture_output=True, text=True)


def find_problem(requirements: list[str], python: str) -> str | None:
    """Say why the requirements do not resolve, or which of the packages that they need are not in the lock file."""
    resolved = resolve(requirements, python)
    if resolved.returncode:
        return resolved.stderr
    needed = {line for line in resolved.stdout.splitlines() if line[:1].isalnum()}
    unlocked = needed - set((ROOT / "requirements.lock").read_text("utf-8").split())
    return f"run make lock, which adds {', '.join(sorted(unlocked))}" if unlocked else None


def main() -> int:
    config = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    extras = config["project"]["optional-dependencies"]
    optional = [one for extra in EXTRAS for one in extras[extra] if not one.startswith("sweeplab[")]
    requirements = [*config["tool"]["sweeplab"]["dependencies"], *optional]
    problems = {python: find_problem(requirements, python) for python in PYTHONS}
    for python, problem in problems.items():
        print(f"{PLATFORM}, Python {python}: {f'FAILED: {problem}' if problem else 'the locked requirements resolve'}")
    control = resolve(extras["ganak"], PYTHONS[0])
    is_refused = control.returncode != 0 and "no wheels with a matching platform" in " ".join(control.stderr.split())
    print("pyganak does not resolve, as expected" if is_refused else f"The control FAILED\n{control.stderr}")
    return 0 if is_refused and not any(problems.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
