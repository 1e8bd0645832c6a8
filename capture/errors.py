"""Exceptions whose messages are shown to the user."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from capture.address import redact_address


class KinegraphError(Exception):
    """An error that the user can correct. Its message is one sentence that names the cause."""


class FileError(KinegraphError):
    """An error in one file or directory.

    Attributes:
        path: The file or directory.
        reason: A clause that states the cause, without a final period.
    """

    def __init__(self, path: str | PathLike[str], reason: str) -> None:
        super().__init__(path, reason)  # Unpickling calls the constructor with `args`.
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{redact_address(str(self.path))}: {self.reason}."


class FormatError(Exception):
    """A parse error without a path. `wrap_file_errors` converts it to a `FileError`."""


@contextmanager
def wrap_file_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Re-raise format, decoding and OS errors from the block as a `FileError` for `path`."""
    try:
        yield
    except FormatError as error:
        raise FileError(path, str(error)) from error
    except UnicodeDecodeError as error:
        raise FileError(path, "it is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        # Windows words a missing file in several ways, depending on the call that failed.
        reason = os.strerror(errno.ENOENT) if error.errno == errno.ENOENT else error.strerror
        raise FileError(path, (reason or str(error)).lower()) from error
