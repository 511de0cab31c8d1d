"""What the process behind `forked` does once, so that its hundreds of forks need not."""

import gc
import sys
from importlib import import_module

import remembered

# No solver is among them: the order in which those are loaded matters, and is the product's to get right.
_LIBRARIES = (
    *("numpy", "pandas", "pandas.core.arrays.arrow.extension_types", "scipy.optimize"),
    *("pyarrow.dataset", "pyarrow.pandas_compat", "pyarrow.parquet"),
    *("matplotlib.figure", "matplotlib.backends.backend_agg", "matplotlib.backends.backend_pdf"),
    *("distributed", "email.policy", "hydra", "jinja2", "statistics", "tqdm"),
)

for library in _LIBRARIES:
    import_module(library)
remembered.keep_packaged_configs()
remembered.keep_installed_packages()
remembered.parse_sources()
for name in [name for name in sys.modules if name.partition(".")[0] == "pipeline"]:
    del sys.modules[name]
gc.freeze()  # a collection in a fork would touch, and so copy, every page
