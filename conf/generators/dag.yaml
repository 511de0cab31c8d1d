# @package generators
# A random circuit with shared gates, of which the share `xor_share` are XORs.
dag:
  variables: 5
  gates: 10
  outputs: 1
  max_fanin: 3
  xor_share: 0.2
