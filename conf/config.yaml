# The sections `generators` and `backends` come from all the files in the folders of those names.
defaults:
  - _self_
  - cluster: local
  - experiment: demo

name: null  # null: the name of the experiment's file
output: results/${name}
samples: 1  # instances for each combination of a generator's options
fixed_samples: 0  # more instances for each generator and layout, which are the same under every seed
repetitions: 1

# The axes of the sweep: each is one value, a list or a range. So is every option under generators and backends.
seed: 0
generator: kcnf
layout: paper
outputs: asserted  # asserted, free or planted
task: solve
backend: cadical
presolve: true
arithmetic: auto  # of probabilities: auto, exact or float
thresholds: default  # low: the backend auto takes small boards through its methods for large ones
exclude: []  # combinations to leave out, such as [{task: count, presolve: false}]

limits:
  timeout_s: 60
  build_timeout_s: 600
  proof_timeout_s: 600
  memory_mb: 4096
  max_cells: 1e9

stop_after: null  # skip a setup's larger sizes after this many sizes in a row at which no trial finished
budget_s: null  # end the run after about this long
prove: false  # write and check a proof for each instance that a trial finds inconsistent
keep_proofs: false  # and keep it, with its board, in OUTPUT/proofs/INSTANCE_ID
pin_cores: false  # give each trial a physical core to itself, and let it wait for one
audit: false  # also check each tile on its own, and shrink what fails
reuse_stale: false  # keep rows made by other code or library versions instead of redoing them
report: true  # false: run the checks, but draw no figures and write no page
