"""Runs the cqueues host, with its load, under `luaprof check`."""

import subprocess
import tempfile
from pathlib import Path

import harness
import hosts

CQUEUES_BUDGET = harness.TESTS / "hosts/cqueues/budget.json"
CULPRITS = {"block": "lookup_owner", "hog": "export_report", "leak": "await_audit_ack"}


class CheckedSession(hosts.Session):
    def start(self, *command, **environment):
        self.launch([harness.LUAPROF, "check", *self.options, "--", *command], environment)


def check_cqueues(bug, *options):
    """Returns a subprocess.CompletedProcess."""
    scripts, drive, requests = hosts.HOSTS["cqueues"]
    with tempfile.TemporaryDirectory(dir=harness.STAGE) as folder:
        session = CheckedSession(Path(folder), scripts, options, requests, {"BUG": bug})
        try:
            drive(session)
            status = session.launcher.wait(harness.TIMEOUT)
        finally:
            session.abandon()
        output, errors = session.output("out"), session.output("err")
    return subprocess.CompletedProcess(session.launcher.args, status, output, errors)
