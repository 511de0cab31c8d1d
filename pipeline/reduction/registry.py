"""The layouts by name: ours, and those that other packages list as entry points."""

from pipeline.core.errors import InputError
from pipeline.core.plugins import Registry
from pipeline.reduction.declaration import Layout

LAYOUTS = Registry(
    "layout",
    {name: f"pipeline.reduction.{name}.declaration:LAYOUT" for name in ("paper", "compact", "kaye", "routed")},
    function_of=lambda layout: layout.plan,
)


def layout_named(name: str) -> Layout:
    try:
        layout = LAYOUTS.entry(name)
    except InputError as error:
        if name not in LAYOUTS.names() or repr(name) in str(error):
            raise
        raise InputError(f"layout {name!r}: {error}") from None
    if not isinstance(layout, Layout):
        raise InputError(f"the entry point of layout {name!r} must name a pipeline.Layout, not {type(layout).__name__}")
    return layout
