"""Plugin layouts for tests in this process: the manual's example, and one that reuses the compact layout's plan."""

import sys
from dataclasses import replace
from types import ModuleType

import pytest
from conftest import ROOT

from pipeline.core import plugins
from pipeline.reduction.compact import LAYOUT as COMPACT
from pipeline.reduction.layouts import LAYOUTS

WEAVE_SOURCE = (ROOT / "docs/examples/weave/weave.py").read_text()
BORROWED = replace(COMPACT, plan=lambda *given: replace(COMPACT.plan(*given), sizes={}), quantities={}, formulas=())
_TARGETS = {"weave": "manual_weave:LAYOUT", "borrowed": f"{__name__}:BORROWED"}
WITH_PLUGINS = [*LAYOUTS.ours, *_TARGETS]


@pytest.fixture
def plugin_layouts(monkeypatch):
    weave, installed = ModuleType("manual_weave"), plugins._entry_points
    exec(WEAVE_SOURCE, vars(weave))
    monkeypatch.setitem(sys.modules, weave.__name__, weave)
    monkeypatch.setattr(
        plugins, "_entry_points", lambda group: _TARGETS if group == LAYOUTS.group else installed(group)
    )
