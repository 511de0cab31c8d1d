"""The user's own config files, as a source that Hydra asks before ours."""

import re
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigResult
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.core.errors import InputError
from pipeline.experiment.config import keys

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
    for group in (*keys.GROUPS, *keys.SECTIONS):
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
        text = keys.for_the_shell(node.value) if keys.is_lines(key) else node.value
        return yaml.ScalarNode(_YAML_TEXT, text, style='"')
    return node


def _takes_text(key: str) -> bool:
    return keys.is_text(key) or keys.is_lines(key) or keys.is_argv(key)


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
