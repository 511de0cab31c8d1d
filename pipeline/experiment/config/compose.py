"""Hydra's part: one config from the user's files, the packaged ones, and overrides.

Hydra's loader is called directly. Its public `compose` cannot put a folder ahead of the packaged files, and needs
global state that a program which calls `pipeline.run` may be using for its own configs.
"""

import inspect
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_store import ConfigStore
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from pipeline.core.errors import InputError, unknown
from pipeline.core.files import PathLike
from pipeline.core.plugins import Registry, declared_options
from pipeline.experiment.config import syntax, syntax as keys
from pipeline.experiment.config.syntax import key_of, respelt
from pipeline.generators import GENERATORS
from pipeline.solving.backends import BACKENDS

# The user's own config files, as a source that Hydra asks before ours.


_SCHEME = "sweeplab"
_OUR_CLUSTERS = Path(str(resources.files("pipeline.conf")), "cluster")
_ALWAYS_OURS = ("config.yaml", "plugins.yaml")
_QUOTE_BRACES = '; inside [ ], text with braces needs quotes, as in "--input={cnf}"'
_YAML_TEXT, _YAML_NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"
# YAML reads these in base 60 and base 8: 30:00 as 1800, and 010 as 8.
_NOT_DECIMAL = re.compile(r"[-+]?(\d[\d_]*(:\d+)+(\.[\d_]*)?|0[0_]*[1-7]_*[0-7][0-7_]*)")


def search_path_of(folder: Path) -> str:
    """Also warns of the files in it that look as if they would be read, and are not."""
    if not folder.is_dir():
        raise InputError(f"--config-dir: {folder} is not a folder")
    if (folder / "config.yaml").is_file():
        warnings.warn(f"{folder / 'config.yaml'} is not read; a study goes in experiment/NAME.yaml", stacklevel=1)
    for group in (*syntax.GROUPS, *syntax.SECTIONS):
        for path in sorted(folder.glob(f"{group}/*.yml")):
            warnings.warn(f"{path} is not read; its name must end in .yaml", stacklevel=1)
    SourcesRegistry.instance().register(_Folder)
    return f"{_SCHEME}://{folder.resolve()}"


def read(path: Path, package: str = "") -> DictConfig:
    """One file. `package` is the key under which its content goes."""
    try:
        document = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        if document is None:
            return OmegaConf.create({})
        if not isinstance(document, yaml.MappingNode):
            raise InputError(f"{path} must hold keys and their values")
        return OmegaConf.create(yaml.serialize(_as_meant(document, package)))  # type: ignore[return-value]
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = _QUOTE_BRACES if "'{'" in str(error.problem) else ""
        raise InputError(f"{path}{line}: {error.problem}{advice}") from None
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or contains itself") from None


def _as_meant(node: Any, key: str) -> Any:
    """With quotes around each value that YAML would take for a number, though it is text or not that number."""
    if isinstance(node, yaml.MappingNode):
        seen = []
        for place, (name, value) in enumerate(node.value):
            if name.value in seen and name.value != "<<":
                raise yaml.MarkedYAMLError(problem=f"{name.value} is given twice", problem_mark=name.start_mark)
            seen.append(name.value)
            inner = key if name.value == "<<" else f"{key}.{name.value}".lstrip(".")
            node.value[place] = name, _as_meant(value, inner)
    elif isinstance(node, yaml.SequenceNode):
        node.value = [_as_meant(item, key) for item in node.value]
    elif node.tag != _YAML_NULL and (_takes_text(key) or _NOT_DECIMAL.fullmatch(node.value)):
        text = syntax.for_the_shell(node.value) if syntax.is_lines(key) else node.value
        return yaml.ScalarNode(_YAML_TEXT, text, style='"')
    return node


def _takes_text(key: str) -> bool:
    return syntax.is_text(key) or syntax.is_lines(key) or syntax.is_argv(key)


class _Folder(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return _SCHEME

    def is_config(self, config_path: str) -> bool:
        return self._normalize_file_name(config_path) not in _ALWAYS_OURS and super().is_config(config_path)

    def load_config(self, config_path: str) -> ConfigResult:
        name = Path(self._normalize_file_name(config_path))
        path, group = self.path / name, name.parent.as_posix()
        try:
            header = self._get_header_dict(path.read_bytes().decode("utf-8-sig", errors="replace"))
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        if group == "experiment" and header["package"] is None:
            header["package"] = "_global_"
        package = (header["package"] or group).replace("_global_", "").strip(".")
        config = read(path, package)
        if "hydra" in config:
            warnings.warn(f"{path}: `hydra` has no effect; a sweep is a list under the key itself", stacklevel=1)
        if package == "cluster" and "defaults" not in config:
            config = _completed(config, kind=str(config.get("kind", name.stem)))
        return ConfigResult(config=config, path=self.full_path(), provider=self.provider, header=header)


def _completed(cluster: DictConfig, kind: str) -> Any:
    """A cluster's file need give only what differs from the defaults of its kind."""
    defaults = {path.stem: path for path in _OUR_CLUSTERS.glob("*.yaml")}
    return OmegaConf.merge(OmegaConf.load(defaults[kind]), cluster) if kind in defaults else cluster


Overrides = Sequence[str] | Mapping[str, Any]

_NOT_A_KEY = re.compile(r"(?:Interpolation key '|Unsupported interpolation type )([\w.]+)")
_MARK = re.compile(r"<one more value of (.+?)>")


def compose(overrides: Overrides, config_dir: PathLike | None = None) -> dict[str, Any]:
    """The resolved config. A file in `config_dir` takes the place of a packaged one of the same name."""
    texts, values = _texts_and_values(overrides)
    theirs = None if config_dir is None else Path(config_dir).expanduser()
    loader = _loader(theirs)
    try:
        config = _load(loader, texts)
        experiment = config.hydra.runtime.choices.get("experiment")
        with open_dict(config):
            del config["hydra"]
        for key, value in values.items():
            OmegaConf.update(config, key, value, force_add=True)  # the settings check every name
        if config.get("name") is None:
            config.name = experiment or "demo"
        resolved: Any = OmegaConf.to_container(config, resolve=True)
        unresolved = OmegaConf.to_container(config)
        _refuse_lists_in_text(config, unresolved, resolved)
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, ValueError, OSError) as error:
        raise _explained(error, loader, texts) from None
    except RecursionError:
        raise InputError(f"a file in {theirs} lists itself in `defaults`; to extend ours, give it a new name") from None
    given = {*map(key_of, (text for text in texts if not text.startswith("~"))), *_keys(values)}
    _warn_of_unselected(repr(unresolved), resolved, given | _unselected_in_own_file(theirs, experiment))
    return keys.spelt_out(resolved)


def _texts_and_values(overrides: Overrides) -> tuple[list[str], dict[str, Any]]:
    """Overrides for Hydra to read, and values that are ready."""
    if not isinstance(overrides, Mapping):
        return [respelt(str(one)) for one in ([overrides] if isinstance(overrides, str) else overrides)], {}
    groups = {key: name for key, name in overrides.items() if key in keys.GROUPS and isinstance(name, str)}
    values = {key: _plain(value, str(key)) for key, value in overrides.items() if key not in groups}
    return [respelt(f"{group}={name}") for group, name in groups.items()], values


def _plain(value: Any, key: str) -> Any:
    """A Python value in the types that a config can hold."""
    if isinstance(value, Mapping):
        return {name: _plain(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item, key) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return keys.for_the_shell(value) if isinstance(value, str) and keys.is_lines(key) else value


def _loader(theirs: Path | None) -> ConfigLoaderImpl:
    setup_globals()
    OmegaConf.register_new_resolver("today", lambda: int(f"{datetime.now(UTC):%Y%m%d}"), replace=True, use_cache=True)
    plugins = {"generators": _plugin_defaults(GENERATORS), "backends": _plugin_defaults(BACKENDS)}
    ConfigStore.instance().store("plugins", plugins)
    search_path = create_config_search_path("pkg://pipeline.conf")
    if theirs is not None:
        search_path.prepend("--config-dir", search_path_of(theirs), anchor="main")
    return ConfigLoaderImpl(search_path)


def _load(loader: ConfigLoaderImpl, overrides: list[str]) -> DictConfig:
    callers_base = version.getbase()
    version.setbase("1.3")
    try:
        return loader.load_configuration("config", overrides, RunMode.RUN)
    finally:
        version.VersionBase.instance().version_base = callers_base


def _plugin_defaults(registry: Registry) -> dict[str, dict[str, Any]]:
    """A function from another package needs no config file: its signature is one."""
    defaults = {}
    for name in registry.external():
        try:
            options = declared_options(registry.load(name))
        except InputError:  # reported if it is selected
            options = {}
        defaults[name] = {k: None if v is inspect.Parameter.empty else v for k, (_, v) in options.items()}
    return defaults


def _explained(error: Exception, loader: ConfigLoaderImpl, overrides: list[str]) -> InputError:
    message = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return unknown(group, name, error.options)
    if refused := re.search(r"Could not override '([^']*)'", message):
        known = OmegaConf.to_container(_load(loader, [one for one in overrides if key_of(one) in keys.GROUPS]))
        return unknown(
            "config key", refused[1], [*(k for k in _keys(known) if not k.startswith("hydra")), *keys.GROUPS]
        )
    if missing := _NOT_A_KEY.search(message):
        name = missing[1]
        return InputError(
            f"{getattr(error, 'full_key', 'the config')}: ${{{name}}} names no config key. For this machine's"
            f" environment variable write '${{oc.env:{name}}}', and for the text itself '\\${{{name}}}'"
        )
    detail = message.split("\nSee https")[0].split("\n\nConfig search path")[0]
    cause = f": {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
    return InputError(f"cannot compose the config: {detail}{cause}")


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    for name, value in node.items():
        yield f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from _keys(value, f"{prefix}{name}.")


def _selected(config: Mapping[Any, Any], axis: str) -> list[Any]:
    chosen = config.get(axis)
    return chosen if isinstance(chosen, list) else [chosen]


def _leaves(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value. A list is one value."""
    for name, value in node.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _refuse_lists_in_text(config: DictConfig, unresolved: Any, resolved: Mapping[str, Any]) -> None:
    """Interpolation comes before the sweep, so with `seed=1,2` the word `--seed=${seed}` would be `--seed=[1, 2]`.

    A list can get into text through any number of other keys and resolvers. To find out, this adds a mark to each list
    in `config`, resolves that again, and looks where the marks have gone.
    """
    _mark_lists(config, unresolved)
    for key, value in _leaves(OmegaConf.to_container(config, resolve=True)):
        section, label, *_ = *key.split("."), None
        if section in keys.SECTIONS and label not in _selected(resolved, keys.SECTIONS[section]):
            continue
        for text in _texts_in(value):
            if not (mark := _MARK.search(text)):
                continue
            source = mark[1]
            if mark[0] != text or (keys.is_argv(key) and not keys.is_argv(source)):
                if key in ("name", "output"):
                    raise InputError(f"a list is one run, but {key} is named after the {source}; set {key}=")
                raise InputError(
                    f"{key}: ${{{source}}} is a list or a range, and text can take only a single value."
                    f" Give {source} one value in each run, or write out the values that {key} should have"
                )


def _mark_lists(config: DictConfig, unresolved: Any, prefix: str = "") -> None:
    for name, value in unresolved.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            _mark_lists(config[name], value, f"{key}.")
        elif isinstance(value, list):
            config[name].append(f"<one more value of {key}>")
        elif keys.is_range(value, key):
            config[name] = [value, f"<one more value of {key}>"]


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts_in(item)


def _unselected_in_own_file(theirs: Path | None, experiment: str | None) -> set[str]:
    """The entries that a user's experiment sets and does not select. Narrowing it by an override is no slip."""
    if theirs is None or not (path := theirs / "experiment" / f"{experiment}.yaml").is_file():
        return set()
    content: Any = OmegaConf.to_container(read(path))
    return {
        f"{section}.{label}"
        for section, axis in keys.SECTIONS.items()
        for label in (content[section] if isinstance(content.get(section), Mapping) else ())
        if label not in _selected(content, axis)
    }


def _warn_of_unselected(unresolved: str, resolved: Mapping[str, Any], given: set[str]) -> None:
    for section, label in sorted({tuple(key.split(".")[:2]) for key in given if "." in key}):
        axis = keys.SECTIONS.get(section)
        if axis and label not in _selected(resolved, axis) and f"${{{section}.{label}." not in unresolved:
            cause = f"{label} is not selected; add it to {axis}= to use it"
            warnings.warn(f"the options under {section}.{label} have no effect, since {cause}", stacklevel=1)
