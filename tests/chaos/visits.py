"""Faults that each come with a chat of their own, since they must meet it at a certain moment.

A chat's next step would mend what a late write does to the store, and hide it. So each of these chats is at
rest when its frozen worker wakes, and stays so until its transcript has been read.
"""

from functools import partial

from tests.chaos.traps import Trap


async def freeze_in_open(person, cluster, plan):
    trap = Trap(cluster.folder, person.chat.id, "open")
    async with cluster.frozen_by(trap, lambda: person.say("say"), person.random):
        await _three_turns(person)


async def freeze_in_store_operation(person, cluster, plan):
    await person.say("say")
    await person.settle()
    trap = Trap(cluster.folder, person.chat.id, "operation")
    # To the turn that it is at, which loses nothing, unless it is done again later.
    rewind = partial(person.chat.rewind, 1)
    async with cluster.frozen_by(trap, lambda: person.persist(rewind), person.random):
        await _three_turns(person)


async def freeze_in_step_and_reset(person, cluster, plan):
    await person.say("say")
    await person.settle()
    trap = Trap(cluster.folder, person.chat.id, "step")
    async with cluster.frozen_by(trap, lambda: person.say("say"), person.random):
        await person.reset()
        await _three_turns(person)


async def flood(person, cluster, plan):
    """Prompts as fast as Temporal takes them, and every tenth with some 200 KB of records."""
    records = [{"sku": f"A-{number}", "count": number, "tags": ["a", "b"]} for number in range(4_500)]
    for number in range(plan.flood):
        await person.say("quick", properties={"records": records} if number % 10 == 0 else {})


async def _three_turns(person):
    for _ in range(3):
        await person.say("say")
    await person.settle()


VISITS = {
    each.__name__: each
    for each in (freeze_in_open, freeze_in_store_operation, freeze_in_step_and_reset, flood)
}
