# @package _global_
# The mine density at which play without guessing stops working, on boards of several sizes.
generator: games
task: play
player: certain
precision: 0.02
generators:
  games:
    rows: [10, 20, 40, 80]
    cols: [10, 20, 40, 80]
    zip: [rows, cols]
    density: [0.05, 0.08, 0.1, 0.12, 0.14, 0.16, 0.18, 0.2, 0.22, 0.24, 0.26, 0.28, 0.3, 0.35, 0.4]
    rule: opening
    batch: 200
