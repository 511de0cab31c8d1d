# Connects to a running Dask scheduler.
kind: remote
# `tcp://HOST:PORT` or `tls://HOST:PORT`.
address: null
# PEM files for a TLS connection.
tls_ca_file: null
tls_cert: null
tls_key: null
# How long to try the first connection.
connect_timeout_s: 10
# How long to wait while there is no usable worker or no connection.
patience_s: 600
# How long to wait for a scheduler that has exited to be started again.
restart_s: 60
# A worker that sends no heartbeat for this long loses its trials to other workers.
silence_s: 20
