"""What happens to one instance on a worker. This code is part of every row's fingerprint."""
