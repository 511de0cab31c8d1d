kind: local
workers: null  # null: one per core, or as many as fit in memory at limits.memory_mb each
host: 127.0.0.1
dashboard_address: 127.0.0.1:0  # port 0: any free one
silence_s: 20  # replace a worker that has sent no heartbeat for this long
