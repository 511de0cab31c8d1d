# @package _global_
# The win rates of the built-in players on the three standard boards, beside the published ones. Its generator
# entries are `from_corner` and `from_opening`.
generator: [from_corner, from_opening]
task: play
player: [single, certain, safest, best]
samples: 10
generators:
  from_corner:
    use: games
    rows: [9, 16, 16]
    cols: [9, 16, 30]
    mines: [10, 40, 99]
    rule: safe
    zip: [rows, cols, mines]
  from_opening:
    use: games
    rows: [9, 16, 16]
    cols: [9, 16, 30]
    mines: [10, 40, 99]
    rule: opening
    click: ["2,2", "2,2", "3,3"]
    zip: [rows, cols, mines, click]
