# @package backends
# HiGHS, on a 0/1 integer program.
highs: {}
