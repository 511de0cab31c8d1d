# @package backends
cpsat: {}
