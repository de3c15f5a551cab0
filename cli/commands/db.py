"""`wakeful db`: moves a store, and looks after its keys."""

from contextlib import AsyncExitStack
from typing import Annotated

import typer

from ..output import say
from ..running import run

app = typer.Typer(help="Move the store, and look after its keys.", no_args_is_help=True)


@app.command()
def copy(
    target: Annotated[str, typer.Argument(help="The URL of an empty database.")],
    source: Annotated[str | None, typer.Option("--from", help="In place of WAKEFUL_DB.")] = None,
) -> None:
    """Copy the store into an empty database. Stop the workers first; chats then run on from the copy."""
    from ...client.settings import Settings
    from ...store import copying
    from ...store.store import Store

    async def body() -> None:
        settings = Settings.load(db=source)
        async with AsyncExitStack() as stack:
            old = await Store.open(settings.db, migrate=False, keys=settings.keyring())
            stack.push_async_callback(old.close)
            new = await Store.open(target, migrate=True, keys=settings.keyring(), named="the target")
            stack.push_async_callback(new.close)
            count = await copying.copy(old, new)
        say(f"Copied store {old.id} (chats: {count}) to {new.database.name}.")
        say("Set WAKEFUL_DB to the copy for every worker and client, and start the workers.")

    run(body())


@app.command("new-key")
def new_key() -> None:
    """Print a new key for WAKEFUL_ENCRYPTION_KEYS."""
    from ...store import keys

    say(keys.new_key())


@app.command()
def rekey() -> None:
    """Encrypt the whole store with the first of WAKEFUL_ENCRYPTION_KEYS. Workers may run meanwhile."""
    from ...client.settings import Settings
    from ...store import rekeying
    from ...store.store import Store

    async def body() -> None:
        settings = Settings.load()
        store = await Store.open(settings.db, migrate=False, keys=settings.keyring())
        try:
            count = await rekeying.rekey(store)
        finally:
            await store.close()
        say(f"The store at {store.database.name} now needs only the first key (rows rewritten: {count}).")
        say("Temporal's history cannot be rewritten: keep an old key while a run that used it is open.")

    run(body())


def register(root: typer.Typer) -> None:
    root.add_typer(app, name="db", rich_help_panel="Set up")
