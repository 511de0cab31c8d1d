# @package _global_
# Only the defaults, as a start for your own overrides.
{}
