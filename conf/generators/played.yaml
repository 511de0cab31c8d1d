# @package generators
played:
  rows: 16
  cols: 30
  density: 0.2
  revealed: 0.5
  total: true
