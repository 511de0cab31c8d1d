# @package _global_
# Only the defaults of config.yaml, as a start for overrides of your own.
{}
