# @package generators
files:
  glob: null  # a pattern, or a list of them; ** crosses folders
  format: null  # null: detected from each file
  # For circuits, as the flags of the same names:
  lenient: false
  frames: null  # a list scales each sequential circuit
  top: null
  required: null  # as --assert, such as {y: 9, carry: 0}; null: every output true
  # For boards, likewise:
  labels: null
  game: null  # a number, or all
  click: null  # "ROW,COL"
  mines: null
  ignore_total: false
