# @package generators
# A miter of two multipliers, with `faulty` as for `parity`.
multiplier:
  bits: 2
  faulty: false
