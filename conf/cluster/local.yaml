# Starts a Dask cluster on this machine. This is the default.
kind: local
# The number of workers. By default there is one for each core, or as many as fit in memory at `limits.memory_mb` each.
workers: null
# The addresses to listen on. Port 0 means any free port.
host: 127.0.0.1
dashboard_address: 127.0.0.1:0
# A worker that sends no heartbeat for this long loses its trials to other workers.
silence_s: 20
