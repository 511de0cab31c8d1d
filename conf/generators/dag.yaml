# @package generators
dag:
  variables: 5
  gates: 10
  outputs: 1
  max_fanin: 3
  xor_share: 0.2
