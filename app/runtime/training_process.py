"""Training in a child process, so that it does not slow down live recognition."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from app.process import lower_priority, reserve_cpu_core, retain_freed_memory
from app.runtime.child_process import start_child_process
from app.runtime.messages import WorkerError, WorkerOperation
from recognition.training.job import TrainingJob, run_training_job
from recognition.training.progress import Progress

logger = logging.getLogger(__name__)

if TYPE_CHECKING:
    from recognition.provenance import ValidationSummary


@dataclass(frozen=True)
class TrainingFinished:
    """Training completed and the model was saved."""

    validation: "ValidationSummary"


class TrainingProcess:
    """Runs `job` in a child process that starts immediately.

    Errors are reported as by a QueueWorker. There is no task queue or cancellation event, because
    the process runs one job and can be terminated.
    """

    def __init__(self, job: TrainingJob) -> None:
        task = partial(_run_job, job)
        self._process, self._receiver = start_child_process(task, WorkerOperation.TRAINING)
        logger.debug("Started training process %s for %s", self._process.pid, job.output_path)

    def poll_messages(self) -> Iterator[Progress | TrainingFinished | WorkerError]:
        """Yield the pending messages without blocking. Any message but Progress is the last."""
        try:
            while self._receiver.poll():
                message = self._receiver.recv()
                yield message
                if not isinstance(message, Progress):
                    return
        except (EOFError, OSError):
            yield WorkerError(
                "Training ended unexpectedly; it may have run out of memory.",
                WorkerOperation.TRAINING,
            )

    def cancel(self) -> None:
        """Terminate the process. Running the same job again resumes from its last checkpoint."""
        self._process.terminate()
        self._process.join()
        self._receiver.close()


def _run_job(job: TrainingJob, sender: Connection) -> None:
    lower_priority()
    retain_freed_memory()
    reserve_cpu_core()
    model = run_training_job(job, progress=sender.send)
    if model is not None:  # None only in a secondary process of distributed training.
        sender.send(TrainingFinished(model.provenance.validation))
