# @package generators
# A miter of two XOR chains. It is unsatisfiable, or has exactly one solution if `faulty=true`.
parity:
  bits: 6
  faulty: false
