# @package generators
# A multiplier that is satisfiable exactly when `number` is composite. The default number is random and odd, with `bits`
# bits.
factoring:
  number: null
  bits: 10
