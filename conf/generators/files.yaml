# @package generators
files:
  glob: null  # a pattern, or a list of them; ** crosses folders
  format: null  # null: told from each file
