"""What is the chance of a mine under each cell? It is recorded and checked as an inference is."""

from pipeline.experiment.trial.tasks import infer
from pipeline.experiment.trial.tasks.task import Attempt, Task
from pipeline.solving.infer import Inference, inference


def _run(attempt: Attempt) -> Inference:
    return inference(attempt.built.board, True, False, attempt.presolve, attempt.meter, attempt.arithmetic)


TASK = Task(
    takes_backend=False, frees_output=True, takes_arithmetic=True, run=_run, record=infer.record, check=infer.check
)
