"""The saved digest of a module never hides an edit, and only an installed library counts by its version."""

import os
import sys
from importlib import metadata

import pytest

from pipeline.records import provenance


@pytest.fixture
def module(tmp_path, monkeypatch):
    """The path of a module named `edited`."""
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.setattr(sys, "pycache_prefix", None)
    monkeypatch.setattr(provenance, "module_path", lambda _: tmp_path / "edited.py")
    (tmp_path / "edited.py").write_text("import a; x = 1")
    return tmp_path / "edited.py"


def read_as_a_new_process():
    provenance._parse_with_cache.cache_clear()
    return provenance.read_source("edited")


def test_a_module_is_parsed_once(module, monkeypatch):
    first = read_as_a_new_process()
    monkeypatch.delattr(provenance, "parse_source")
    assert read_as_a_new_process() == first and first.imports == {"a"}


def test_an_edit_that_keeps_the_size_and_the_timestamp_changes_the_digest(module):
    before, status = read_as_a_new_process(), module.stat()
    module.write_text("import a; x = 2")
    os.utime(module, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read_as_a_new_process().digest != before.digest


@pytest.mark.parametrize("damage", ["", '["cut', "7", "[1, 2]"])
def test_a_damaged_saved_digest_is_ignored(module, damage):
    before = read_as_a_new_process()
    (saved,) = module.parent.glob("__pycache__/*")
    saved.write_text(damage)
    assert read_as_a_new_process() == before


def test_nothing_is_saved_where_python_saves_no_bytecode(module, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    expected = read_as_a_new_process()
    assert list(module.parent.iterdir()) == [module]
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (module.parent / "__pycache__").touch()  # so that the folder cannot be made
    assert read_as_a_new_process() == expected


def test_a_package_counts_by_version_only_if_an_ordinary_install_owns_it(tmp_path, monkeypatch):
    installs = {
        "wheel": {"RECORD": "owned_by_wheel.py,,\n"},
        "editable": {"top_level.txt": "owned_by_editable\n", "direct_url.json": '{"dir_info": {"editable": true}}'},
        "develop": {"top_level.txt": "owned_by_develop\n", "SOURCES.txt": ""},
        "plugin": {"RECORD": "owned_by_plugin.py,,\n"},
        "nobody": {"RECORD": "owned_by_nobody_else/__init__.py,,\n"},
    }
    for name, files in installs.items():
        (tmp_path / f"owned_by_{name}.py").touch()
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        for file, text in {"METADATA": f"Name: {name}\nVersion: 1\n", **files}.items():
            (info / file).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    owners = {name: provenance._owning_libraries(f"owned_by_{name}", ("plugin",)) for name in [*installs, "missing"]}
    assert {name: found for name, found in owners.items() if found} == {"wheel": ["wheel"]}
    assert provenance._owning_libraries("yaml", ()) == [metadata.distribution("pyyaml").name]
