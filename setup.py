"""The requirements, which depend on the machine: pyganak is among them only where it has a wheel.

A wheel of ours that requires pyganak is tagged for pyganak's platform, so that pip neither offers it to an older
machine nor takes it from a shared cache there. One that does not require it installs anywhere. A source distribution
decides when it is built. SWEEPLAB_WITHOUT_GANAK=1 leaves pyganak out on any machine.
"""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import packaging.tags
from setuptools import setup

_PRINT_PLATFORMS = "import sys; sys.path.append(sys.argv[1]); from packaging import tags; print(*tags.platform_tags())"


def supported_platforms() -> set[str]:
    """Those whose wheels pip takes here.

    A `_manylinux` module among the installed packages can rule some out (PEP 600). pip hides those packages from a
    build by means of PYTHONPATH, so an interpreter that ignores that variable is asked as well.
    """
    command = [sys.executable, "-I", "-c", _PRINT_PLATFORMS, str(Path(packaging.tags.__file__).parents[1])]
    asked = subprocess.run(command, capture_output=True, text=True)
    platforms = set(packaging.tags.platform_tags())
    return platforms if asked.returncode else platforms.intersection(asked.stdout.split())


config = tomllib.loads(Path(__file__).with_name("pyproject.toml").read_text("utf-8"))
requirements = config["tool"]["sweeplab"]["dependencies"]
with_wheel = supported_platforms().intersection(config["tool"]["sweeplab"]["ganak-platforms"])
if with_wheel and os.environ.get("SWEEPLAB_WITHOUT_GANAK", "") in ("", "0"):
    requirements += config["project"]["optional-dependencies"]["ganak"]
    setup(install_requires=requirements, options={"bdist_wheel": {"plat_name": with_wheel.pop()}})
else:
    setup(install_requires=requirements)
