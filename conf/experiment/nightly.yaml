# @package _global_
# Every check on fresh instances, within a time budget.

# Some values are here to reach particular code: thresholds=low reaches the methods for large boards, Ganak among them,
# on boards that are small enough to check; arithmetic=float the floating-point probabilities; square and miscounted the
# totals that span several components or cannot be met; and factoring the router.
seed: ${today:}
output: results/nightly/${seed}
audit: true
prove: true
budget_s: 600
samples: 1000
fixed_samples: 2
generator: [tree, dag, kcnf, factoring, parity, adder, pigeonhole,
            scattered, played, perturbed, miscounted, hyperbolic, square, games]
backend: [auto, brute, cadical, kissat, glucose, minicard, highs, cpsat, decomposition]
task: [solve, count, infer, probabilities, play]
player: [single, certain, safest, best]
layout: [paper, compact, kaye, routed]
outputs: [asserted, free, inference]
presolve: [true, false]
arithmetic: [auto, float]
thresholds: [default, low]
exclude:
  - {task: [count, probabilities], layout: [paper, kaye], presolve: false}  # most of these time out
  - {thresholds: low, layout: [paper, compact, kaye, routed], presolve: false}  # so do most of these
  - {thresholds: low, task: probabilities, layout: [paper, kaye, routed]}
  - {arithmetic: float, layout: [paper, kaye, routed]}
  - {arithmetic: float, layout: compact, presolve: false}
  - {arithmetic: float, thresholds: low}  # Ganak has no floating point
  - {generator: factoring, layout: [paper, kaye]}  # it is here to give the router larger circuits
  - {generator: factoring, presolve: false}
  - {outputs: inference, task: [solve, count, probabilities]}  # the guarantee is about certain cells
generators:  # the fixed set has the first and the last combination of each, so a new value goes in the middle
  tree: {variables: [2, 5], literals: [1, 3, 8, 20], shape: [skewed, random]}
  dag: {variables: 4, gates: [3, 8], outputs: [1, 2]}
  kcnf: {variables: [4, 7], ratio: [3, 6]}
  parity: {bits: 3, faulty: [false, true]}
  adder: {bits: 2, faulty: [false, true]}
  pigeonhole: {holes: 2, spare_pigeon: [true, false]}
  factoring: {bits: [4, 5]}
  scattered: {rows: [4, 8], cols: 6, total: [true, false]}
  played: {rows: 9, cols: 9, total: [true, false]}
  perturbed: {rows: [4, 8], cols: 6, revealed: [0.3, 0.6], total: [true, false]}
  miscounted: {rows: [3, 6], cols: 8, density: [0.2, 0.4], revealed: [0.3, 0.6], offset: 3}  # totals near their bounds
  hyperbolic: {p: [5, 7], q: 4, tiles: 40, total: [true, false]}
  square: {tiles: [25, 36, 49], density: [0.4, 0.25], revealed: [0.5, 0.3, 0.15]}  # one wide component, or several
  games: {rows: [5, 12], cols: 12, density: [0.15, 0.22], rule: [safe, opening], batch: 10}
backends:
  cadical: {encoding: [direct, seqcounter, totalizer]}
  glucose: {seed: [null, 1]}  # a seed shuffles the problem
limits:
  timeout_s: 2  # the instances are small, and breadth finds more faults than patience
  proof_timeout_s: 20
