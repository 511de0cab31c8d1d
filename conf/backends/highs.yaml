# @package backends
highs: {}
