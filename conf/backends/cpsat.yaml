# @package backends
# OR-Tools CP-SAT.
cpsat: {}
