"""Hydra's part: one config from the packaged files, the user's own, and command-line overrides."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import yaml
from hydra import compose as hydra_compose
from hydra import initialize_config_module
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.base.errors import InputError, unknown
from pipeline.base.plugins import Registry, options_of
from pipeline.generators.registry import GENERATORS
from pipeline.solving.registry import BACKENDS

_GROUPS = ("experiment", "cluster")


def compose(overrides: Sequence[str], config_dir: str | None = None) -> dict[str, Any]:
    """The resolved config. `config_dir` may add files under `experiment/` and `cluster/`."""
    for override in overrides:
        if "=" not in override and not override.startswith("~"):
            raise InputError(f"{override!r} is not an override; write key=value, such as experiment=overhead")
        if selection := re.fullmatch(r"(generator|backend)s=([^{]*)", override):
            raise InputError(f"{selection[1]}s holds the options; to choose, write {selection[1]}={selection[2]}")
        if override.lstrip("+~").startswith("hydra"):
            raise InputError(f"{override!r}: Hydra's own settings have no effect; use output= or --config-dir")
    search = []
    if config_dir is not None:
        if not Path(config_dir).is_dir():
            raise InputError(f"--config-dir: {config_dir} is not a folder")
        search = [f"hydra.searchpath=[{_quoted(f'file://{Path(config_dir).resolve()}')}]"]
    OmegaConf.register_new_resolver("today", lambda: int(f"{datetime.now(UTC):%Y%m%d}"), replace=True, use_cache=True)
    plugins = {"generators": _plugin_defaults(GENERATORS), "backends": _plugin_defaults(BACKENDS)}
    ConfigStore.instance().store("plugins", plugins)
    groups = {key: value for key, _, value in (item.partition("=") for item in overrides) if key in _GROUPS}
    chosen = [f"{group}={name}" for group, name in groups.items()]
    with initialize_config_module("pipeline.conf", version_base="1.3"):
        try:
            config = hydra_compose("config", [*search, *map(_literal_path, overrides)])
            if config.get("name") is None:
                config.name = groups.get("experiment", "demo")
            resolved: Any = OmegaConf.to_container(config, resolve=True)
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError, OSError) as error:
            raise _explained(error, [*search, *chosen]) from None
    return resolved


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "\\'") + "'"


def _literal_path(override: str) -> str:
    """A path or glob means itself, though Hydra's grammar gives its brackets and commas other meanings."""
    key, _, value = override.partition("=")
    is_path = key == "output" or key.endswith(".glob")
    return f"{key}={_quoted(value)}" if is_path and value[:1] not in "'\"[" else override


def _plugin_defaults(registry: Registry) -> dict[str, dict[str, Any]]:
    """A function from another package needs no config file: its signature is one."""
    defaults = {}
    for name in registry.external():
        try:
            options = options_of(registry.load(name))
        except InputError:  # reported if it is selected
            options = {}
        defaults[name] = {k: None if v is inspect.Parameter.empty else v for k, (_, v) in options.items()}
    return defaults


def _explained(error: Exception, groups: list[str]) -> InputError:
    message = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return unknown(group, name, error.options)
    if key := re.search(r"Could not override '([^']*)'", message):
        keys = _keys(OmegaConf.to_container(hydra_compose("config", groups)))
        return unknown("config key", key[1], [*keys, *_GROUPS])
    if "Ambiguous value" in message:
        return InputError(f"{message.splitlines()[0]}: a sweep is a list, such as backend=[cadical,highs]")
    detail = message.split("\nSee https")[0].split("\n\nConfig search path")[0]
    cause = f": {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
    return InputError(f"cannot compose the config: {detail}{cause}")


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    for name, value in node.items():
        yield f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{name}.")
