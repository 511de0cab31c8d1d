"""Every run parses the same configs and sources, and lists the same installed packages: a third of a small one's work.

Parses are kept by the text that gave them, so a file that a test writes or edits is parsed as always. A package that a
test puts on the PYTHONPATH is likewise looked up as always.
"""

import io
import pickle
import sys
from functools import partial
from importlib import metadata
from pathlib import Path
from unittest.mock import patch

from omegaconf import OmegaConf

_ROOT = Path(__file__).parents[2]
_SOURCES = {}


def keep_packaged_configs():
    load = OmegaConf.load
    known = {path.read_text("utf-8"): pickle.dumps(load(path)) for path in _ROOT.glob("conf/**/*.yaml")}

    def recall(file):
        if isinstance(file, io.TextIOWrapper):  # as Hydra gives it
            if kept := known.get(file.read()):
                return pickle.loads(kept)
            file.seek(0)
        return load(file)

    OmegaConf.load = staticmethod(recall)


def keep_installed_packages():
    find = metadata.packages_distributions
    installed = [place for place in sys.path if Path(place).name.endswith("-packages")]

    def within(places):
        with patch.object(metadata, "distributions", partial(metadata.Distribution.discover, path=places)):
            return find()

    def recall():
        added = within([place for place in sys.path if place not in installed])
        return known | {package: owners + known.get(package, []) for package, owners in added.items()}

    known = within(installed)
    metadata.packages_distributions = recall


def parse_sources():
    from pipeline.records.provenance import parse_source

    for path in _ROOT.glob("pipeline/**/*.py"):
        key = path.read_bytes(), ".".join(path.parent.relative_to(_ROOT).parts)
        _SOURCES[key] = tuple(parse_source(*key))


def recall_sources():
    """For a sweeplab that has been imported afresh, unless a fault is planted in its very parser."""
    from pipeline.records import provenance

    parsed = provenance.parse_source
    if (Path(provenance.__file__).read_bytes(), provenance.__package__) in _SOURCES:
        provenance.parse_source = lambda *key: (
            provenance.ModuleSource(*_SOURCES[key]) if key in _SOURCES else parsed(*key)
        )
