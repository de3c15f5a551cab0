"""Work on a whole store covers an optional capability's tables, in a process that lacks its extra."""

import asyncio
import sys

from sqlalchemy import select

from wakeful import capabilities
from wakeful.capabilities.a2a import task_rows, webhook_rows
from wakeful.capabilities.bulk import rows as bulk_rows
from wakeful.capabilities.caller_mcp import rows as mcp_rows
from wakeful.protocol import Actor
from wakeful.store.sql.keys import Keys, new_key
from wakeful.store.sql.tables import chats

WITHOUT_THE_GATEWAY = """
import asyncio, sys
sys.modules.update(dict.fromkeys(["a2a", "fastapi", "wakeful.gateway"]))
from wakeful.admin import copying, rekeying, removal
from wakeful.store.sql.keys import Keys
from wakeful.store.store import Store

async def main(source, target, keys):
    old, new = [await Store.open(url, migrate=True, keys=Keys.parse(keys)) for url in (source, target)]
    await rekeying.rekey(old)
    await copying.copy(old, new)
    await old.database.write(lambda connection: removal.delete_chat(connection, "a"))
    await old.close(), await new.close()

asyncio.run(main(*sys.argv[1:]))
"""


async def rows(w):
    return await w.store.read(lambda c: {t.name: c.execute(select(t)).all() for t in capabilities.TABLES})


async def test_their_tables_are_rekeyed_copied_and_deleted_without_the_gateway(opened, url, tmp_path):
    def fill(tx):
        task = task_rows.add(tx.connection, task_rows.TaskRow("t", "a", "", "context", 0))
        task_rows.add_message(tx.connection, task, "", {"text": "heron"})
        webhook_rows.put(tx.connection, task, "k", {"token": "heron"})
        webhook_rows.signing_key(tx.connection, "heron")
        bulk_rows.create(tx.connection, "b", "notify", Actor(id="heron"), "heron", select(chats.c.id))
        mcp_rows.add(tx.connection, "ann", mcp_rows.Saved(name="heron", url="http://127.0.0.1/mcp"))
        mcp_rows.swap_login(tx.connection, "ann", "k", None, "heron", None)

    old, new, target = new_key(), new_key(), f"sqlite:///{tmp_path}/copy.db"
    await (w := await opened(url, keys=Keys.parse(old))).change("a", fill)
    before = await rows(w)
    assert all(before.values())
    command = [sys.executable, "-P", "-c", WITHOUT_THE_GATEWAY, url, target, f"{new},{old}"]
    assert await (await asyncio.create_subprocess_exec(*command)).wait() == 0
    assert await rows(await opened(target, keys=Keys.parse(new))) == before
    left = await rows(await opened(url, keys=Keys.parse(new)))
    assert sorted(name for name in left if left[name]) == [
        "a2a_keys",
        "bulk_actions",
        "mcp_logins",
        "mcp_servers",
    ]
