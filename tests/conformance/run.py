"""Runs the official A2A suite against a gateway on loopback, for scripts/a2a-conformance."""

import asyncio
import logging
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import structlog
from temporalio.client import Client

from tests.conformance.agent import agent, script
from tests.support.gateway import gateway
from tests.support.servers import DevServer
from wakeful.testing import harness
from wakeful.testing.processes import HOST

# Before changing it, read where the new commit's tests connect and listen.
COMMIT = "357c4a87afa2818731590647cccbea31c31733a2"

# By a pattern in the test's id. The first that fits counts.
DESELECTED = {
    "grpc|Grpc": "gRPC",
    "TestPushNotificationCrud::(?!test_get_nonexistent)": "their webhook is at example.com",
    "TestPushNotificationDelivery": "their webhook listens on every interface",
}
KNOWN_FAILURES = {
    "TestMessageResponse": "they need a reply that is a message in place of a task",
    "TestDataArtifact": "they need a data part, and send no output_schema",
}
# By a pattern in the suite's message. It also skips a test whose set-up fails, which must not go unseen.
KNOWN_SKIPS = {
    "supports (push|streaming)|required-extension": (
        "they need a server with no streaming, with no pushes, or with a required extension"
    ),
    "'agent-card'": "they need an extended card",
}

SETTINGS = {
    # The suite leaves tasks waiting, and in one chat they would hold up the rest.
    "WAKEFUL_A2A_DEFAULT_CONTEXT": "new",
    # Any other host is refused before its name is looked up.
    "WAKEFUL_A2A_PUSH_HOSTS": HOST,
}
TEST_SECONDS = 120


def reason(table, text):
    return next((why for pattern, why in table.items() if re.search(pattern, text)), None)


def check_commit(suite):
    def git(*args):
        return subprocess.run(["git", "-C", suite, *args], capture_output=True, text=True, check=False).stdout

    if git("rev-parse", "HEAD").strip() != COMMIT or git("status", "--porcelain", "--untracked-files=no"):
        sys.exit(f"{suite} must be an unchanged checkout of a2a-tck at commit {COMMIT[:7]}.")


class Suite:
    """The suite's pytest, in a virtualenv under `scratch`. Nothing is written to the checkout."""

    def __init__(self, folder, scratch):
        self._folder, self._scratch = folder, scratch
        self._python = scratch / "venv/bin/python"

    def install(self):
        locked = self._scratch / "requirements.txt"
        for command in (
            ["export", "--project", self._folder, "--frozen", "--no-emit-project", "--output-file", locked],
            ["venv", "--python", sys.executable, self._scratch / "venv"],
            ["pip", "install", "--python", self._python, "--requirement", locked],
        ):
            subprocess.run(["uv", "--quiet", *command], cwd=self._scratch, check=True)

    def _pytest(self, *args):
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("PYTEST_", "PYTHON")) and not name.lower().endswith("_proxy")
        }
        return subprocess.run(
            [self._python, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *args],
            cwd=self._folder,
            env=env | {"PYTHONPYCACHEPREFIX": str(self._scratch / "bytecode"), "NO_PROXY": "*"},
            capture_output=True,
            text=True,
            timeout=TEST_SECONDS,
            check=False,
        )

    def mandatory(self):
        listed = self._pytest("tests/compatibility", "-m", "must", "--collect-only")
        if listed.returncode:
            sys.exit(f"The suite's tests could not be listed:\n{listed.stdout}{listed.stderr}")
        return [line for line in listed.stdout.splitlines() if "::" in line]

    def run(self, test, url):
        """The outcome and the suite's message.

        The suite draws its message ids once for each process, and to the gateway a repeated id is the same
        task. So each test gets a process of its own.
        """
        report = self._scratch / "report.xml"
        report.unlink(missing_ok=True)
        options = [f"--sut-host={url}", "--transport=jsonrpc,http_json", f"--junitxml={report}"]
        try:
            done = self._pytest(test, *options)
        except subprocess.TimeoutExpired:
            return "error", f"It did not end in {TEST_SECONDS} s."
        if done.returncode not in (0, 1) or not report.exists():
            return "error", done.stdout + done.stderr
        found = ElementTree.parse(report)
        for tag, outcome in (("error", "error"), ("failure", "fail"), ("skipped", "skipped")):
            if (element := found.find(f".//{tag}")) is not None:
                return outcome, element.get("message", "")
        return "pass", ""


def judged(test, outcome, message):
    """The row that counts this test, or None if its outcome is not the known one."""
    if why := reason(KNOWN_FAILURES, test):
        return f"fail: {why}" if outcome == "fail" else None
    if outcome == "skipped" and (why := reason(KNOWN_SKIPS, message)):
        return f"skipped: {why}"
    return "pass" if outcome == "pass" else None


async def results(suite, address):
    rows = Counter()
    async with (
        harness(agent, model=script, temporal=await Client.connect(address)) as h,
        gateway(h) as g,
    ):
        for test in await asyncio.to_thread(suite.mandatory):
            if why := reason(DESELECTED, test):
                rows[f"deselected: {why}"] += 1
                continue
            outcome, message = await asyncio.to_thread(suite.run, test, g.url)
            row = judged(test, outcome, message)
            rows[row or f"unexpected: {outcome}"] += 1
            print(f"{outcome:8}{test.removeprefix('tests/compatibility/')}", flush=True)
            if message and (outcome == "fail" or not row):
                print(f"{'':8}{message}", flush=True)
    return rows


def main(folder):
    check_commit(folder)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    # A setting of the user's own deployment could change the results, or name another host.
    for name in [name for name in os.environ if name.startswith(("WAKEFUL_", "TEMPORAL_", "OTEL_"))]:
        del os.environ[name]
    os.environ.update(SETTINGS)
    with TemporaryDirectory(prefix="wakeful-a2a-") as scratch:
        suite = Suite(folder, Path(scratch))
        suite.install()
        with DevServer(scratch) as server:
            rows = asyncio.run(results(suite, server.address))
    print(f"\n{rows.total():4}  mandatory tests")
    for row in sorted(rows, key=lambda row: (row != "pass", row)):
        print(f"{rows[row]:4}  {row}")
    return int(any(row.startswith("unexpected") for row in rows))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
