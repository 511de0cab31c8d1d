# @package generators
multiplier:
  bits: 2
  faulty: false
