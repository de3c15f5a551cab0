"""examples/webapp, built with its own script and used in a browser."""

import json
import os
import runpy
import shutil
import subprocess

import pytest
from playwright.async_api import expect

from tests.gateway.browser import press
from tests.gateway.hosting import hosting
from tests.support import node
from tests.support.api import Hold, use


def test_it_has_at_most_25_lines_of_python():
    assert sum(len(each.read_text().splitlines()) for each in node.WEBAPP.glob("*.py")) <= 25


@pytest.fixture
def app(shared, dev_server, tmp_path, monkeypatch):
    folder = shutil.copytree(node.WEBAPP, tmp_path / "webapp", ignore=shutil.ignore_patterns("node_modules"))
    (folder / "node_modules").symlink_to(modules := node.folder() / "node_modules")
    path = os.pathsep.join([str(modules / ".bin"), str(node.NODE.parent), os.environ["PATH"]])
    build = json.loads((folder / "package.json").read_text())["scripts"]["build"]
    subprocess.run(build, shell=True, cwd=folder, env=os.environ | {"PATH": path}, check=True)
    own = {"SESSION_SECRET": "a-secret", "TEAM_PASSWORD": "sesame", "TEMPORAL_ADDRESS": dev_server.address}
    ours = {"DB": shared.h.settings.db, "TASK_QUEUE": shared.h.settings.task_queue, "BACKEND_TIMEOUT": "60"}
    for name, value in (own | {f"WAKEFUL_{name}": value for name, value in ours.items()}).items():
        monkeypatch.setenv(name, value)
    return runpy.run_path(str(folder / "app.py"))["app"]


@pytest.mark.long
@pytest.mark.asyncio(loop_scope="module")
async def test_a_person_logs_in_chats_reloads_approves_stops_and_hears_of_an_alarm(shared, hosted, app, page):
    hold = Hold()
    hosted.script = [
        ["One, ", hold, "two."],
        use("refund", amount=5),
        "Refunded.",
        ["Never end", Hold()],
        "Ended.",
        "Good morning.",
    ]
    answers = page.locator("article.assistant p")

    async def send(text):
        await expect(page.get_by_role("button", name="Send")).to_be_enabled()
        await page.get_by_label("Message").fill(text)
        await press(page, "Send")

    async with hosting(app) as origin:
        await page.goto(origin)
        for password in ("wrong", "sesame"):
            await page.get_by_label("Name").fill("ada")
            await page.get_by_label("Password").fill(password)
            async with page.expect_navigation():
                await press(page, "Log in")

        await send("Count")
        await expect(answers).to_have_text(["One, "])
        await page.reload()
        await expect(answers).to_have_text(["One, "])
        hold.release()
        await expect(answers).to_have_text(["One, two."])

        await send("Refund me")
        await press(page, "Approve")
        await expect(answers).to_have_text(["One, two.", "Refunded."])

        await send("Go on")
        await expect(answers.last).to_have_text("Never end")
        await press(page, "Stop")
        await press(page, "Regenerate")
        await expect(answers).to_have_text(["One, two.", "Refunded.", "Ended."])

        [chat] = await shared.h.client.chats()
        assert chat.caller == "ada"
        await shared.h.chat(chat.id).set_alarm(in_seconds=0.01)
        await expect(answers).to_have_text(["One, two.", "Refunded.", "Ended.", "Good morning."])
        await expect(page.locator("article.user")).to_have_text(["Count", "Refund me", "Go on"])
