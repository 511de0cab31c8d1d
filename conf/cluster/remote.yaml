kind: remote
address: null  # tcp://HOST:PORT or tls://HOST:PORT
tls_ca_file: null
tls_cert: null
tls_key: null
connect_timeout_s: 10
patience_s: 600  # stop after this long without a worker, or without the scheduler
restart_s: 60  # and after this long if the scheduler's host answers, but the scheduler has not been started again
silence_s: 20  # move the trials of a worker that has sent no heartbeat for this long
