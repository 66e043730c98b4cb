"""Runs the real program through a real launcher. Start with Workspace, the `mt` fixture."""
from .launcher import launcher
from .report import Report, most_at_once
from .settings import BUILD, DATA, MARGIN_S, MTSCHED, PROGRAMS, REPOSITORY, SANITIZED, TESTS
from .waiting import await_files, poll, wait_until
from .workspace import Workspace

__all__ = [
    "BUILD", "DATA", "MARGIN_S", "MTSCHED", "PROGRAMS", "REPOSITORY", "SANITIZED", "TESTS",
    "Report", "Workspace", "await_files", "launcher", "most_at_once", "poll", "wait_until",
]
