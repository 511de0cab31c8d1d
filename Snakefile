"""From config to tables and figures under results/.

    snakemake --cores all                  # every experiment
    snakemake --cores all overhead         # one of them
    snakemake --cores all scaling --config overrides="cluster=serial samples=2"

The rules own only two markers. The shards stay outside Snakemake's reach, because it deletes the
outputs of a job that fails, and `sweeplab run` resumes from them.
"""

import shlex
import sys
from datetime import UTC, datetime
from pathlib import Path

SWEEPLAB = [sys.executable, "-m", "pipeline"]
OVERRIDES = shlex.split(str(config.get("overrides", "")))
ROOT = Path(workflow.basedir)
SOURCES = sorted(map(str, [*ROOT.glob("conf/**/*.yaml"), *ROOT.glob("pipeline/**/*.py")]))
TODAY = f"{datetime.now(UTC):%Y%m%d}"


wildcard_constraints:
    folder=r"overhead|scaling|nightly/\d+",


rule all:
    input:
        expand("results/{folder}/.passed", folder=["overhead", "scaling", f"nightly/{TODAY}"]),


rule overhead:
    input:
        "results/overhead/.passed",


rule scaling:
    input:
        "results/scaling/.passed",


rule nightly:
    input:
        f"results/nightly/{TODAY}/.passed",


def run_arguments(wildcards):
    experiment, _, seed = wildcards.folder.partition("/")
    dated = [f"seed={seed}"] if seed else []
    return [f"experiment={experiment}", *dated, *OVERRIDES, f"output=results/{wildcards.folder}", "report=false"]


rule run_trials:
    input:
        SOURCES,
    output:
        touch("results/{folder}/.ran"),
    params:
        arguments=run_arguments,
    threads: workflow.cores  # timings are only worth having from an otherwise idle machine
    shell:
        # Status 1 is a failed check: the rows are all there, and the report should show what failed.
        # Status 3 is an incomplete run: the rule fails, so that the next call resumes it.
        "rm -f results/{wildcards.folder}/report/summary.json; {SWEEPLAB:q} run {params.arguments:q}"
        " || {{ [ $? -eq 1 ] && [ -f results/{wildcards.folder}/report/summary.json ]; }}"


rule write_report:
    """Tables, figures and the page. A failed check fails the workflow, and leaves them there to be read."""
    input:
        "results/{folder}/.ran",
    output:
        touch("results/{folder}/.passed"),
    threads: workflow.cores
    shell:
        "{SWEEPLAB:q} report results/{wildcards.folder}"
