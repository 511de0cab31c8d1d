# @package generators
# Batches of `batch` whole games, for `task=play`. Give either `mines` or `density`; the default is a density of 1/8.
# `rule` and `click` ("ROW,COL") are as for `sweeplab play`.
games:
  rows: 9
  cols: 9
  mines: null
  density: null
  rule: safe
  click: null
  batch: 1000
