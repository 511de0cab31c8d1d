# Submits SLURM jobs, each of which runs one worker.
kind: slurm
# The number of jobs to keep in the queue. A run never has more.
jobs: 2
# The number of trials that each job runs at once.
cores: 1
# The memory of each job. The default is `cores` times `limits.memory_mb`, plus 512 for the worker.
memory_mb: null
# Passed to `sbatch`.
walltime_minutes: 240
partition: null
account: null
# Further `sbatch` options, such as `--exclusive`.
directives: []
# Shell lines that run before the worker starts.
prologue: []
# The interpreter on the nodes. The default is the driver's.
python: null
# The network interface that the driver shares with the nodes. The default is loopback, which serves only one machine.
interface: null
# The address of Dask's dashboard.
dashboard_address: 127.0.0.1:0
# PEM files for a TLS connection.
tls_ca_file: null
tls_cert: null
tls_key: null
# The folder for the job script and each job's output.
log_folder: ${output}/logs
# The time between two calls of `squeue`. A job whose worker is absent for twice as long is replaced.
poll_s: 15
