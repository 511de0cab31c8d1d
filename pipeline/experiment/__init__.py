"""Run an experiment, from its config to stored rows. One trial passes through these modules in this order:

    config/     reads and validates the settings
    plan        expands them into instances and trials, each with an id
    resume      leaves out what the results folder already holds, and makes a `job` for each other instance
    driver      has the jobs run, and gives the rows that come back to `records.writer`
    dispatch    sends the jobs in batches to a `worker`, on one of the `clusters`
    sandbox     runs a batch in a child process, and kills that process at a limit
    trial       is that process: it builds the `instance`, then runs and checks each trial's task from `tasks`

`schedule` chooses the next job under `stop_after` or `prove`, `files` finds the user's files, and `replay` runs stored
rows again. The modules that a worker imports (`job`, `worker`, `sandbox`, `trial`, `instance`, `tasks` and `files`) do
not import pandas, pyarrow or Hydra.
"""
