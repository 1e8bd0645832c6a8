"""Background tasks of the GUI."""

import os
import threading
from functools import partial

import pytest

from app.gui.tasks import TaskRunner
from app.runtime.child_process import run_in_child_process
from app.runtime.messages import WorkerOperation
from kinegraph import KinegraphError


@pytest.fixture
def runner(qapp):
    return TaskRunner(qapp)


def test_submit_task_delivers_result_in_gui_thread(runner, wait_until):
    thread_ids = []

    def store_thread_ids(task_thread_id):
        thread_ids.extend([task_thread_id, threading.get_ident()])

    runner.submit_task(threading.get_ident, store_thread_ids)
    assert runner.pending_count == 1
    wait_until(lambda: runner.pending_count == 0)
    task_thread_id, callback_thread_id = thread_ids
    assert callback_thread_id == threading.get_ident() != task_thread_id


@pytest.mark.parametrize(
    ("error", "expected_message"),
    [
        (KinegraphError("No space left."), "No space left."),
        (ValueError("x"), "Unexpected error: ValueError('x')"),
    ],
)
def test_submit_task_error_emits_failed(runner, wait_until, error, expected_message):
    def raise_error():
        raise error

    messages = []
    results = []
    runner.failed.connect(messages.append)
    runner.submit_task(raise_error, results.append)
    wait_until(lambda: runner.pending_count == 0)
    assert (messages, results) == ([expected_message], [])


def test_submit_task_blocked_tasks_do_not_delay_another(runner, wait_until):
    unblocked = threading.Event()
    results = []
    for _ in range(4):
        runner.submit_task(lambda: unblocked.wait(60), results.append)
    runner.submit_task(lambda: "finished", results.append)
    try:
        wait_until(lambda: results == ["finished"])
        assert not runner.wait_for_tasks(0.01)
    finally:
        unblocked.set()
    assert runner.wait_for_tasks()


@pytest.mark.parametrize(
    ("task", "expected_message"),
    [
        (partial(int, "x"), "Unexpected error while exporting: ValueError"),
        (partial(os._exit, 1), "ended unexpectedly while exporting"),
    ],
    ids=["exception", "exit"],
)
def test_run_in_child_process_failure_raises_with_cause(task, expected_message):
    with pytest.raises(KinegraphError, match=expected_message):
        run_in_child_process(task, WorkerOperation.EXPORTING)
