"""The kinds of cluster by name."""

from typing import Any

from pipeline.core.errors import unknown
from pipeline.core.plugins import checked_options, checked_value
from pipeline.experiment.clusters.local import Local
from pipeline.experiment.clusters.pool import ClusterSettings
from pipeline.experiment.clusters.remote import Remote
from pipeline.experiment.clusters.serial import Serial
from pipeline.experiment.clusters.slurm import Slurm

_KINDS: dict[str, Any] = {"local": Local, "serial": Serial, "remote": Remote, "slurm": Slurm}


def cluster_settings(config: Any) -> ClusterSettings:
    options = dict(checked_value(config, dict, "cluster"))
    kind = checked_value(options.pop("kind", None), str, "cluster.kind")
    if kind not in _KINDS:
        raise unknown("cluster.kind", kind, _KINDS)
    return _KINDS[kind](**checked_options(_KINDS[kind].__init__, options, "cluster"))
