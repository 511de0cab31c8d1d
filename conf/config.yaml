defaults:
  - _self_
  - cluster: local
  - experiment: demo

# The sections `generators` and `backends` come from all the files in the folders of those names.
# The comment above a key is its entry in the manual, and ## starts a section there: see docs/generate.py.

## The run

# The report's title. By default, it is the experiment's name.
name: null
# The results folder.
output: results/${name}
# The number of instances for each combination of a generator's options.
samples: 1
# Add samples to each combination until its shares have 95% intervals of at most this much on each side, such as 0.01.
# The shares are those of games won and of mines flagged, or else that of consistent boards.
precision: null
# The most samples that `precision` gives to one combination.
max_samples: 10000
# The number of extra instances, for each layout and each generator except `files`, that do not depend on the run seed,
# so that `trend` can compare nights.
fixed_samples: 0
# How many times each trial is run.
repetitions: 1

## Axes

# The run seed, from which every instance seed is derived. It does not seed the solvers.
seed: 0
# The generators to use, as entries of `generators`.
generator: kcnf
# `paper`, `compact`, `routed`, `kaye` or a plugin.
layout: paper
# What a board requires of its circuit's outputs: `asserted`, `free`, `planted` or `inference`.
outputs: asserted
# `solve`, `count`, `infer` or `probabilities`, or `play` for `generator=games`.
task: solve
# The players for `task=play`: `single`, `certain`, `safest`, `best` or a plugin.
player: safest
# The backends for `task=solve`, as entries of `backends`. With `[]`, instances are only built and measured.
backend: cadical
# Whether to simplify the constraints first.
presolve: true
# How `task=probabilities` computes: `auto`, `exact` or `float`.
arithmetic: auto
# `low` makes the default method use its large-board algorithms on small boards. It is for testing, and its times mean
# nothing.
thresholds: default
# Combinations of axis values to leave out, such as `[{task: count, presolve: false}]`. It cannot name `seed`, or an
# entry of your own.
exclude: []

## Limits

limits:
  # The wall time of a trial. Solving the source circuit gets the same time. So does each solver that checks an answer,
  # but at least 10 s.
  timeout_s: 60
  # The wall time for generating and reducing an instance.
  build_timeout_s: 600
  # The wall time for rebuilding a board, and for writing and checking its proof.
  proof_timeout_s: 600
  # The resident memory of a trial or a proof, in MiB, including the interpreter and the board.
  memory_mb: 4096
  # The size of the largest board that is built.
  max_cells: 1e9
# A setup skips larger sizes after this many sizes in a row at which no trial finished.
stop_after: null
# End the run after about this many seconds. With a budget, instances run in rounds that cover every generator and
# layout.
budget_s: null

## Options

# Write and check a proof for each instance that a trial finds inconsistent.
prove: false
# Save each checked proof with its board in `proofs/INSTANCE_ID/`, unless it exceeds 256 MB compressed.
keep_proofs: false
# Give each trial a physical core to itself. A trial waits for a free core before its clock starts.
pin_cores: false
# Also check the tiles and a sample export, and shrink failing instances.
audit: false
# Keep rows that were made by other code or library versions.
reuse_stale: false
# With `false`, run the checks and write the main tables, but no figures or HTML page.
report: true
