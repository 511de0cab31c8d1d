# @package backends
auto: {}  # the method of `sweeplab solve` when no backend is named
