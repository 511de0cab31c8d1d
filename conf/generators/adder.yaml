# @package generators
adder:
  bits: 3
  faulty: false
