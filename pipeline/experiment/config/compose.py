"""Composing one config from the packaged files, the user's files and the overrides.

Each of these layers is merged over the ones before it:

1. The default options of plugins, from their signatures.
2. Every file under `generators/` and `backends/`.
3. `config.yaml`, and the cluster and experiment that its defaults list selects.
4. The overrides.

Hydra orders the files and applies the overrides, and OmegaConf merges and interpolates. Hydra's public `compose` is not
used. It cannot put a folder ahead of the packaged files, it needs global state that the caller of `pipeline.run` may be
using for its own configs, and most of its time goes to its own `hydra` section, which a run has no use for.
"""

import inspect
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml
from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_repository import ConfigRepository
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.defaults_list import create_defaults_list
from hydra.core.default_element import GroupDefault
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf._utils import get_omega_conf_dumper, get_yaml_loader
from omegaconf.errors import OmegaConfBaseException

from pipeline.core.errors import InputError, unknown
from pipeline.core.files import PathLike
from pipeline.core.plugins import Registry, declared_options
from pipeline.experiment.config import syntax
from pipeline.experiment.config.syntax import GROUPS, SECTIONS, key_of
from pipeline.generators import GENERATORS
from pipeline.solving.backends import BACKENDS

Overrides = Sequence[str] | Mapping[str, Any]

_PACKAGED = Path(import_module("pipeline.conf").__path__[0])
_PRIMARY = "config"
_GIVEN_FILE = "given_by_path"  # the name under which Hydra sees an experiment that the user gives as a path
_UNKNOWN_INTERPOLATION = re.compile(r"(?:Interpolation key '|Unsupported interpolation type )([\w.]+)")
_LIST_MARKER = re.compile(r"<one more value of (.+?)>")
_YAML_TEXT, _YAML_NULL = "tag:yaml.org,2002:str", "tag:yaml.org,2002:null"
# YAML reads these in base 60 and base 8: 30:00 as 1800, and 010 as 8.
_NOT_DECIMAL = re.compile(r"[-+]?(\d[\d_]*(:\d+)+(\.[\d_]*)?|0[0_]*[1-7]_*[0-7][0-7_]*)")
_COMMAND_LINE_NAMES = {"proof": ["prove=true"], "planted": ["outputs=planted"], "timeout": ["limits.timeout_s"]}
_QUOTE_BRACES = '; inside [ ], text with braces needs quotes, as in "--input={cnf}"'


def compose(overrides: Overrides, config_dir: PathLike | None = None) -> dict[str, Any]:
    """Return the resolved config. A file in `config_dir` replaces a packaged one of the same name.

    One of a list of overrides may be the path of an experiment's file.
    """
    texts, values, experiment_file = _split_overrides(overrides)
    user_folder = None if config_dir is None else _check_user_folder(Path(config_dir).expanduser())
    files = _ConfigFiles(user_folder, experiment_file)
    try:
        config, experiment = _merge_layers(files, texts)
        for key, value in values.items():
            OmegaConf.update(config, key, value, force_add=True)  # the settings check every name
        if config.get("name") is None:
            config.name = (
                syntax.escape_interpolations(experiment_file.stem) if experiment_file else experiment or "demo"
            )
        resolved: Any = OmegaConf.to_container(config, resolve=True)
        unresolved = OmegaConf.to_container(config)
        _refuse_lists_in_text(config, unresolved, resolved)
    except InputError:
        raise
    except (HydraException, OmegaConfBaseException, ValueError, OSError) as error:
        raise _translate_error(error, files, texts) from None
    except RecursionError:
        advice = "to extend a built-in file, give yours a different name"
        raise InputError(f"a file in {user_folder} lists itself in `defaults`; {advice}") from None
    given = {key_of(text) for text in texts if not text.startswith("~")} | set(_dotted_keys(values))
    _warn_of_unselected(repr(unresolved), resolved, given | _unselected_in_user_file(files, experiment))
    return syntax.expand_values(resolved)


def as_experiment_file(config: Mapping[str, Any]) -> str:
    """Return the YAML of an experiment that composes to this resolved config, except for its cluster and output."""

    def escape(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: escape(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(escape, value))
        return syntax.escape_interpolations(value) if isinstance(value, str) else value

    return yaml.dump(escape(study_of(config)), Dumper=get_omega_conf_dumper(), sort_keys=False, default_flow_style=None)


def study_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return what a resolved config says about its study: no cluster, no output, and only the selected entries."""
    study = {key: value for key, value in config.items() if key not in ("cluster", "output")}
    for section, axis in SECTIONS.items():
        study[section] = {label: one for label, one in config[section].items() if label in _selected(config, axis)}
    return study


def _split_overrides(overrides: Overrides) -> tuple[list[str], dict[str, Any], Path | None]:
    """Return the overrides that Hydra must parse, the values that are Python objects, and any experiment's file."""
    if not isinstance(overrides, Mapping):
        words = [overrides] if isinstance(overrides, str) else list(map(str, overrides))
        named = (one for one in words if one.lower().endswith((".yaml", ".yml")))
        paths = [one for one in named if "=" not in one or os.path.isfile(one)]
        texts = [syntax.normalize_override(word) for word in words if word not in paths]
        if not paths:
            return texts, {}, None
        if len(paths) > 1 or "experiment" in map(key_of, texts):
            raise InputError(f"{paths[0]} is the experiment of this run, so no other one can be given")
        if not (path := Path(paths[0]).expanduser()).is_file():
            raise InputError(f"there is no file {path}")
        return [f"experiment={_GIVEN_FILE}", *texts], {}, path
    groups = {key: name for key, name in overrides.items() if key in GROUPS and isinstance(name, str)}
    values = {key: _to_config_value(value, str(key)) for key, value in overrides.items() if key not in groups}
    return [syntax.normalize_override(f"{group}={name}") for group, name in groups.items()], values, None


def _to_config_value(value: Any, key: str) -> Any:
    """Convert a Python value to the types that a config can hold."""
    if isinstance(value, Mapping):
        return {name: _to_config_value(item, f"{key}.{name}") for name, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_to_config_value(item, key) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return syntax.escape_shell_variables(value) if isinstance(value, str) and syntax.takes_script_lines(key) else value


# Reading files


class _ConfigFile(NamedTuple):
    """`content` is plain data, without the file's defaults list. `hydra_view` has that list and the header."""

    path: Path
    content: dict[Any, Any]
    hydra_view: ConfigResult


class _ConfigFiles(ConfigRepository):
    """The user's folder and then the packaged one, as a repository for Hydra. Each file is read once.

    Hydra sees only each file's header and defaults list. OmegaConf's nodes are slow to build and to copy, so the rest
    of a file stays plain data until it is merged.
    """

    def __init__(self, user_folder: Path | None, experiment_file: Path | None) -> None:
        self._user_folder = user_folder
        self._folders = [folder for folder in (user_folder, _PACKAGED) if folder]
        self._files: dict[str, _ConfigFile | None] = {}
        self.sources = [FileConfigSource("sweeplab", f"file://{folder}") for folder in self._folders]
        if experiment_file:
            file = self._files[f"experiment/{_GIVEN_FILE}"] = self._read(f"experiment/{_GIVEN_FILE}", experiment_file)
            if not file.content and not file.hydra_view.defaults_list:
                raise InputError(f"{experiment_file} sets no key, so it describes no experiment")

    def load_config(self, config_path: str) -> ConfigResult | None:
        file = self.find(config_path)
        return file.hydra_view if file else None

    def packaged_entries(self, section: str) -> dict[str, Any]:
        """Return the entries of the packaged files under `generators/` or `backends/` that the user has not replaced.

        These files have no key in common, so they need no merging. The user's files go through the defaults list.
        """
        replaced = self._user_files(section)
        kept = (content for name, content in _packaged_section(section).items() if name not in replaced)
        return {label: options for content in kept for label, options in content.items()}

    def _user_files(self, section: str) -> list[str]:
        return _file_names(self._user_folder, section) if self._user_folder else []

    def find(self, name: str) -> _ConfigFile | None:
        """Return a file by its name in a defaults list, such as "cluster/slurm"."""
        name = name.removesuffix(".yaml")
        if name not in self._files:
            paths = (folder / f"{name}.yaml" for folder in ([_PACKAGED] if name == _PRIMARY else self._folders))
            path = next(filter(os.path.isfile, paths), None)
            self._files[name] = self._read(name, path) if path else None
        return self._files[name]

    def _read(self, name: str, path: Path) -> _ConfigFile:
        group = name.rpartition("/")[0]
        with _errors_in(path):
            data = path.read_bytes()
            header = FileConfigSource._get_header_dict(data.decode("utf-8-sig", errors="replace"))
            if group == "experiment" and header["package"] is None:
                header["package"] = "_global_"
            package = (header["package"] or group).replace("_global_", "").strip(".")
            content = _parse_yaml(data, package)
            if not isinstance(content, dict):
                raise InputError(f"{path} must hold keys and their values")
            content = dict(content)  # the parsed one is cached
            if name == _PRIMARY:
                user_entries = [{section: self._user_files(section)} for section in SECTIONS]
                content["defaults"] = user_entries + content["defaults"]
            has_defaults = "defaults" in content
            config = DictConfig({"defaults": content.pop("defaults", [])})
        defaults = self._create_defaults_list(name, self._extract_defaults_list(name, config))
        kept = [one for one in defaults if not (isinstance(one, GroupDefault) and _is_hydra_group(one.group))]
        if "hydra" in content:
            del content["hydra"]
            warnings.warn(
                f"{path}: the key `hydra` has no effect; to sweep a key, give that key a list of values", stacklevel=1
            )
        if package == "cluster" and not has_defaults:
            content = _cluster_defaults(str(content.get("kind", path.stem))) | content
        return _ConfigFile(path, content, ConfigResult("sweeplab", str(path), config, header, kept))


def _file_names(folder: Path, group: str) -> list[str]:
    return sorted(path.stem for path in folder.glob(f"{group}/[!.]*.yaml"))


@cache
def _packaged_section(section: str) -> dict[str, Any]:
    """Return the content of each packaged file in a section, by name. The result must not be changed.

    Every run reads all these files. They hold only plain values, so libyaml parses them, which is ten times faster.
    """
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    paths = sorted(_PACKAGED.glob(f"{section}/*.yaml"))
    return {path.stem: yaml.load(path.read_bytes(), loader) for path in paths}


def _is_hydra_group(group: str | None) -> bool:
    """Return whether a defaults list names one of Hydra's own groups, such as its logging. These have no effect."""
    return (group or "").lstrip("/").startswith("hydra/")


def _cluster_defaults(kind: str) -> Any:
    """Return the packaged settings for a kind of cluster, so that a user's file needs only what differs."""
    if kind not in _file_names(_PACKAGED, "cluster"):
        return {}
    return _parse_yaml((_PACKAGED / "cluster" / f"{kind}.yaml").read_bytes(), "cluster")


def _check_user_folder(folder: Path) -> Path:
    """Return the folder's absolute path, after warning of files in it that look like configs but are not read."""
    if not folder.is_dir():
        raise InputError(f"--config-dir: {folder} is not a folder")
    if (folder / "config.yaml").is_file():
        warnings.warn(
            f"{folder / 'config.yaml'} would be ignored; put an experiment in experiment/NAME.yaml", stacklevel=1
        )
    for group in (*GROUPS, *SECTIONS):
        for path in sorted(folder.glob(f"{group}/*.yml")):
            warnings.warn(f"{path} would be ignored, because its name does not end in .yaml", stacklevel=1)
    return folder.resolve()


_YamlLoader = get_yaml_loader()  # OmegaConf's dialect, in which 1e9 is a number and a date is text


@lru_cache(maxsize=256)
def _parse_yaml(data: bytes, package: str) -> Any:
    """Parse a file whose content goes under the key `package`. The result is cached, and must not be changed."""
    loader = _YamlLoader(data)
    document = loader.get_single_node()
    return {} if document is None else loader.construct_document(_tag_text(document, package))


def _tag_text(node: Any, key: str) -> Any:
    """Mark as text each YAML value whose key takes text, or which YAML would misread as a number in another base."""
    if isinstance(node, yaml.MappingNode):
        seen = []
        for place, (name, value) in enumerate(node.value):
            if name.value in seen and name.value != "<<":
                raise yaml.MarkedYAMLError(problem=f"{name.value} is given twice", problem_mark=name.start_mark)
            seen.append(name.value)
            inner = key if name.value == "<<" else f"{key}.{name.value}".lstrip(".")
            node.value[place] = name, _tag_text(value, inner)
    elif isinstance(node, yaml.SequenceNode):
        node.value = [_tag_text(item, key) for item in node.value]
    elif node.tag != _YAML_NULL:
        if syntax.takes_script_lines(key):
            return yaml.ScalarNode(_YAML_TEXT, syntax.escape_shell_variables(node.value))
        if syntax.takes_text(key) or syntax.takes_argv(key) or _NOT_DECIMAL.fullmatch(node.value):
            return yaml.ScalarNode(_YAML_TEXT, node.value)
    return node


@contextmanager
def _errors_in(path: Path) -> Iterator[None]:
    """Turn a failure to read or merge a file into an `InputError` that names the file."""
    try:
        yield
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        advice = _QUOTE_BRACES if "'{'" in str(error.problem) else ""
        raise InputError(f"{path}{line}: {error.problem}{advice}") from None
    except (yaml.YAMLError, OmegaConfBaseException, OSError, ValueError, TypeError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or contains itself") from None


# Merging


def _merge_layers(files: _ConfigFiles, texts: list[str]) -> tuple[DictConfig, str | None]:
    """Return the unresolved config with the overrides applied, and the name of the selected experiment."""
    setup_globals()  # registers Hydra's resolvers, such as ${now:%Y}
    OmegaConf.register_new_resolver("today", lambda: int(f"{datetime.now(UTC):%Y%m%d}"), replace=True, use_cache=True)
    overrides = syntax.override_parser().parse_overrides(texts)
    ConfigLoaderImpl.validate_sweep_overrides_legal(overrides, RunMode.RUN, from_shell=True)
    config = DictConfig(
        {
            "generators": _plugin_defaults(GENERATORS) | files.packaged_entries("generators"),
            "backends": _plugin_defaults(BACKENDS) | files.packaged_entries("backends"),
        }
    )
    with _hydra_version_base("1.3"), flag_override(config, "no_deepcopy_set_nodes", True):
        selection = create_defaults_list(files, _PRIMARY, overrides, prepend_hydra=False, skip_missing=False)
        for default in selection.defaults:
            _merge_file(config, files, str(default.config_path), default.package)
    OmegaConf.set_struct(config, True)  # from here on, a new key needs +
    ConfigLoaderImpl._apply_overrides_to_config(selection.config_overrides, config)
    return config, selection.overrides.known_choices.get("experiment")


def _merge_file(config: DictConfig, files: _ConfigFiles, name: str, package: str | None) -> None:
    file = files.find(name)
    assert file is not None
    content = file.content
    for key in reversed(package.split(".") if package else []):
        content = {key: content}
    with _errors_in(file.path):
        config.merge_with(content)


@contextmanager
def _hydra_version_base(base: str) -> Iterator[None]:
    """Set Hydra's global compatibility level, and restore the caller's afterwards."""
    previous = version.getbase()
    version.setbase(base)
    try:
        yield
    finally:
        version.VersionBase.instance().version_base = previous


def _plugin_defaults(registry: Registry) -> dict[str, dict[str, Any]]:
    """Return an entry for each function from another package, which needs no config file besides its signature."""
    entries = {}
    for name in registry.external():
        try:
            options = declared_options(registry.load(name))
        except InputError:  # reported if the entry is selected
            options = {}
        entries[name] = {
            option: None if default is inspect.Parameter.empty else default for option, (_, default) in options.items()
        }
    return entries


def _translate_error(error: Exception, files: _ConfigFiles, overrides: list[str]) -> InputError:
    """Reword an error from Hydra or OmegaConf, with a suggestion where there is one."""
    message = str(error)
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return InputError(f"{unknown(group, name, error.options)} (--config-dir DIR adds the files in DIR/{group}/)")
    if (refused := re.search(r"Could not override '([^']*)'", message)) and "defaults list" not in message:
        config, _ = _merge_layers(files, [one for one in overrides if key_of(one) in GROUPS])
        return _unknown_key(refused[1], [*_dotted_keys(OmegaConf.to_container(config)), *GROUPS], files)
    if missing := _UNKNOWN_INTERPOLATION.search(message):
        name = missing[1]
        return InputError(
            f"{getattr(error, 'full_key', 'the config')}: ${{{name}}} names no config key. For this machine's"
            f" environment variable write '${{oc.env:{name}}}', and for the text itself '\\${{{name}}}'"
        )
    detail = message.split("\nSee https")[0].split("\n\nConfig search path")[0]
    cause = f": {error.__cause__}" if isinstance(error.__cause__, OmegaConfBaseException) else ""
    return InputError(f"cannot compose the config: {detail}{cause}")


def _unknown_key(key: str, known: list[str], files: _ConfigFiles) -> InputError:
    """Recognise a key of another kind of cluster, or one that lacks its section, before looking for a misspelling."""
    section, _, name = key.partition(".")
    clusters = [files.find(f"cluster/{kind}") for kind in ("local", "remote", "slurm") if section == "cluster"]
    if kinds := [f"cluster={file.path.stem}" for file in clusters if file and name in file.content]:
        return InputError(f"{key} needs {' or '.join(kinds)}")
    meant = [full for full in known if full.endswith(f".{key}")] + _COMMAND_LINE_NAMES.get(key, [])
    if meant:
        return InputError(f"unknown config key {key!r}; did you mean {' or '.join(meant)}?")
    return unknown("config key", key, known)


# Checking the result


def _dotted_keys(node: Any, prefix: str = "") -> Iterator[str]:
    """Yield the full key of every value and every section."""
    for name, value in node.items():
        yield f"{prefix}{name}"
        if isinstance(value, Mapping):
            yield from _dotted_keys(value, f"{prefix}{name}.")


def _texts_in(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield every text in a config with its full key. The items of a list have the key of the list."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            if not isinstance(item, Mapping):
                yield from _texts_in(item, key)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _texts_in(item, f"{key}.{name}" if key else str(name))


def _selected(config: Mapping[Any, Any], axis: str) -> list[Any]:
    chosen = config.get(axis)
    return chosen if isinstance(chosen, list) else [chosen]


def _refuse_lists_in_text(config: DictConfig, unresolved: Any, resolved: Mapping[str, Any]) -> None:
    """Raise `InputError` if a swept value is interpolated into text. This changes `config`.

    Interpolation comes before the sweep, so with `seed=1,2` the word `--seed=${seed}` would become `--seed=[1, 2]`. A
    list can reach text through any number of other keys and resolvers. To trace it, this appends a marker to each list,
    resolves the config again, and looks where the markers have ended up.
    """
    _mark_lists(config, unresolved)
    for key, text in _texts_in(OmegaConf.to_container(config, resolve=True)):
        section, label, *_ = *key.split("."), None
        if section in SECTIONS and label not in _selected(resolved, SECTIONS[section]):
            continue
        if not (marker := _LIST_MARKER.search(text)):
            continue
        source = marker[1]
        if marker[0] != text or (syntax.takes_argv(key) and not syntax.takes_argv(source)):
            if key in ("name", "output"):
                raise InputError(
                    f"all values of {source} belong to one run, but {key} is named after {source}; set {key}= to a"
                    " fixed name"
                )
            raise InputError(
                f"{key}: ${{{source}}} is a list or a range, but only a single value can be inserted into text. Give"
                f" {source} one value in each run, or write out the values that {key} should have"
                + ". For a solver seed, write {seed} and set the backend's option `seed`"
                * syntax.takes_argv(key)
            )


def _mark_lists(config: DictConfig, unresolved: Any, prefix: str = "") -> None:
    for name, value in unresolved.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping):
            _mark_lists(config[name], value, f"{key}.")
        elif isinstance(value, list):
            config[name].append(f"<one more value of {key}>")
        elif syntax.is_range(value, key):
            config[name] = [value, f"<one more value of {key}>"]


def _unselected_in_user_file(files: _ConfigFiles, experiment: str | None) -> set[str]:
    """Return the entries that a user's experiment file sets but does not itself select.

    The selection in the file counts, because narrowing it with an override is not a mistake.
    """
    file = files.find(f"experiment/{experiment}")
    if file is None or file.path.is_relative_to(_PACKAGED):
        return set()
    return {
        f"{section}.{label}"
        for section, axis in SECTIONS.items()
        if isinstance(file.content.get(section), Mapping)
        for label in file.content[section]
        if label not in _selected(file.content, axis)
    }


def _warn_of_unselected(unresolved: str, resolved: Mapping[str, Any], given: set[str]) -> None:
    """Warn of each entry that has a key in `given`, but is neither selected nor the source of an interpolation."""
    for section, label in sorted({tuple(key.split(".")[:2]) for key in given if "." in key}):
        axis = SECTIONS.get(section)
        if axis and label not in _selected(resolved, axis) and f"${{{section}.{label}." not in unresolved:
            cause = f"{label} is not selected; add it to {axis}= to use it"
            warnings.warn(f"the options under {section}.{label} have no effect, since {cause}", stacklevel=1)
