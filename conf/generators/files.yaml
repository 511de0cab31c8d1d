# @package generators
# Your own circuits and boards. `glob` is a pattern or a list of patterns, relative to the current folder, in which `**`
# matches any folders. `required` is a mapping such as `{y: 9}` that acts like `--assert`. The other options act like
# the command-line options of the same names.
files:
  glob: null
  format: null
  lenient: false
  frames: null
  top: null
  required: null
  labels: null
  game: null
  click: null
  mines: null
  ignore_total: false
