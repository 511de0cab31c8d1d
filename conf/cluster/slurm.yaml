kind: slurm
jobs: 2  # kept in the queue, and never more
cores: 1  # trials at once in each job
memory_mb: null  # of each job; null: cores x limits.memory_mb, plus 512 for the worker
walltime_minutes: 240
partition: null
account: null
directives: []  # more #SBATCH options, such as --exclusive
prologue: []  # shell lines that run before the worker starts
python: null  # null: the driver's
interface: null  # null: loopback, which serves only a single machine
dashboard_address: 127.0.0.1:0
tls_ca_file: null
tls_cert: null
tls_key: null
log_folder: ${output}/logs
poll_s: 15  # how often squeue is asked; a job whose worker stays away for twice as long is replaced
