"""Running a task in a child process, where it does not compete with painting for the GIL."""

import multiprocessing
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from app.logging_setup import configure_logging
from app.runtime.messages import WorkerOperation
from app.runtime.worker import report_errors
from capture.errors import KinegraphError


def start_child_process(
    task: Callable[[Connection], None], activity: WorkerOperation
) -> tuple[BaseProcess, Connection]:
    """Start the picklable `task`, which receives the sending end of a pipe.

    Returns:
        The process, and the receiving end. An exception of `task` arrives as a `WorkerError`.
    """
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run_task, args=(task, activity, sender), daemon=True)
    with sender:
        process.start()
    return process, receiver


def run_in_child_process(task: Callable[[], object], activity: WorkerOperation) -> None:
    """Run the picklable `task`, and block until it has finished.

    Raises:
        KinegraphError: If `task` raised any exception, or the process died.
    """
    process, receiver = start_child_process(partial(_confirm_completion, task), activity)
    with receiver:
        try:
            error = receiver.recv()
            error_message = error and error.message
        except (EOFError, OSError):
            error_message = f"The process ended unexpectedly while {activity}."
    process.join()
    if error_message:
        raise KinegraphError(error_message)


def _confirm_completion(task: Callable[[], object], sender: Connection) -> None:
    task()
    sender.send(None)


def _run_task(
    task: Callable[[Connection], None], activity: WorkerOperation, sender: Connection
) -> None:
    with report_errors(sender.send, activity):
        configure_logging()
        task(sender)
