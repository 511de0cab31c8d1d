"""Generators by name."""

from pipeline.core.plugins import Registry

GENERATORS = Registry(
    "generator",
    {
        "tree": "pipeline.generators.circuits:tree",
        "dag": "pipeline.generators.circuits:dag",
        "kcnf": "pipeline.generators.circuits:kcnf",
        "parity": "pipeline.generators.families:parity",
        "adder": "pipeline.generators.families:adder",
        "multiplier": "pipeline.generators.families:multiplier",
        "factoring": "pipeline.generators.families:factoring",
        "pigeonhole": "pipeline.generators.families:pigeonhole",
        "scattered": "pipeline.generators.grids:scattered",
        "played": "pipeline.generators.grids:played",
        "perturbed": "pipeline.generators.grids:perturbed",
        "miscounted": "pipeline.generators.grids:miscounted",
        "hyperbolic": "pipeline.generators.hyperbolic:hyperbolic",
        "square": "pipeline.generators.hyperbolic:square",
    },
)
