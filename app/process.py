"""Process set-up: allocator thresholds, threads, scheduling priority and display check."""

import ctypes
import os
import platform
import sys
from contextlib import suppress
from functools import cache

from capture.errors import KinegraphError

# Parameter numbers of mallopt(3), from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_ALLOCATOR_THRESHOLD_BYTES = 2**30
_LOWEST_PRIORITY_NICENESS = 19
_SWITCH_INTERVAL_SECONDS = 0.0002  # A shorter one costs more in thread switches than it saves.
_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def retain_freed_memory() -> None:
    """Stop glibc from returning freed memory to the operating system.

    By default it releases the tensors of each training step, which costs a fifth of the training
    time. Call this only in a process dedicated to training. Other C libraries are unaffected.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(parameter, _ALLOCATOR_THRESHOLD_BYTES)


@cache
def reserve_cpu_core() -> None:
    """Reduce torch's thread count by one, once per process.

    Torch's threads busy-wait, so one thread per core would starve rendering and capture.
    """
    import torch

    torch.set_num_threads(max(1, torch.get_num_threads() - 1))


def shorten_switch_interval() -> None:
    """Make a thread that runs Python code hand over the GIL almost at once.

    Painting a frame releases the GIL hundreds of times. Beside a busy worker thread, each of them
    would cost the default interval of 5 ms.
    """
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)


def lower_priority() -> None:
    """Lower the scheduling priority of this process, so that it does not delay the live view."""
    with suppress(OSError):  # A sandbox may deny the call. Results do not depend on priority.
        if sys.platform == "win32":
            import psutil

            psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            os.nice(_LOWEST_PRIORITY_NICENESS)


def check_display() -> None:
    """Raise `KinegraphError` if there is no display, because Qt would abort the process."""
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAY_VARIABLES)):
        raise KinegraphError("There is no display for a window; `kinegraph recognize` needs none.")
