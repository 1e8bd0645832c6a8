"""These tests need Windows or Wine; see `scripts/wine`."""

import sys

import pytest


@pytest.fixture(autouse=True)
def require_windows():
    if sys.platform != "win32":
        pytest.skip("Requires Windows or Wine")


@pytest.fixture
def hide_installed_kinect_sdk():
    """Override the fixture of all other tests, since these load the DLL."""
