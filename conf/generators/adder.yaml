# @package generators
# A miter of two adders, with `faulty` as for `parity`.
adder:
  bits: 3
  faulty: false
