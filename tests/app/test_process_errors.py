"""Tests of interrupts, unwritable output and errors in child processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from app import launch
from app.runtime import child_process
from app.runtime.messages import WorkerOperation

CHILD_SCRIPT = """
import signal, sys, time
signal.signal(signal.SIGINT, lambda *_: (time.sleep(0.5), print("closed"), sys.exit(0)))
print(flush=True)
time.sleep(30)
"""
LAUNCH_SCRIPT = """
import pathlib, sys
from app import launch
program = pathlib.Path(sys.argv.pop(1))
launch.prepare_environment = lambda: program
sys.exit(launch.main())
"""


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Requires /dev/full")
def test_library_list_full_output_prints_one_line_and_exits_2(tmp_path):
    command = [sys.executable, "-m", "app", "library", "list", "--folder", tmp_path]
    with Path("/dev/full").open("w") as output:
        result = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert "Standard output: no space left on device." in line


@pytest.mark.skipif(os.name == "nt", reason="Requires process groups")
def test_launch_interrupt_waits_for_child_without_traceback(tmp_path):
    program = tmp_path / "kinegraph"
    program.symlink_to(sys.executable)
    command = [sys.executable, "-c", LAUNCH_SCRIPT, program, "-c", CHILD_SCRIPT]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate() == ("closed\n", "")
    assert process.returncode == 0


def test_launch_interrupt_during_setup_returns_130(monkeypatch):
    def raise_interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(launch, "prepare_environment", raise_interrupt)
    assert launch.main() == 130


def test_training_process_unexpected_exception_sends_its_cause(monkeypatch):
    def raise_error():
        raise ZeroDivisionError("the cause")

    monkeypatch.setattr(child_process, "configure_logging", raise_error)
    messages = []
    child_process._run_task(None, WorkerOperation.TRAINING, SimpleNamespace(send=messages.append))
    assert len(messages) == 1 and "ZeroDivisionError('the cause')" in repr(messages[0])
