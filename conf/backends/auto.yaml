# @package backends
# The default method of `sweeplab solve`.
auto: {}
