# @package generators
factoring:
  number: null  # null: a seeded odd number of `bits` bits
  bits: 10
