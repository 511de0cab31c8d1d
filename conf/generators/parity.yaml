# @package generators
parity:
  bits: 6
  faulty: false
