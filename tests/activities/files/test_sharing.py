"""A tool hands a file to the person, and a chat's folder follows its transcript."""

import asyncio
from datetime import timedelta

import pytest

from tests.support.agents import Gate
from tests.support.waiting import event_where, until
from wakeful.agents import Agent, Compaction, Limits, Skill, ToolContext, ToolError, tool
from wakeful.client import InvalidInput, attachment
from wakeful.models import ModelError
from wakeful.testing import call


async def report(ctx: ToolContext, text: str = "a,b", name: str = "report.csv", fail: bool = False) -> str:
    ctx.share(name, text)
    if fail:
        raise ToolError("No.")
    return "Shared."


async def put(ctx: ToolContext, text: str, fail: bool = False) -> None:
    await ctx.folder.write("notes/now.txt", text)
    ctx.state.set("now", text)
    if fail:
        raise ToolError("No.")


async def look(ctx: ToolContext) -> str:
    paths = await ctx.folder.list()
    text = (await ctx.folder.read("notes/now.txt")).decode() if "notes/now.txt" in paths else None
    return f"{text} {await ctx.state.get('now')}"


def obey(request):
    """`put A` writes A, and anything else looks."""
    if request.results:
        return request.results[0]
    word, _, text = request.prompt.partition(" ")
    return call("put", text=text, fail=word == "fail") if text else call("look")


KEEPER = Agent("a", skills=[Skill("notes", tools=[put, look])])


async def looked(chat):
    return (await chat.ask("look")).text


async def test_a_shared_file_is_in_the_reply_the_hook_and_the_transcript(run):
    turns = []
    calls = [call("report", text="old"), call("report", name="lost.txt", fail=True)]
    h = await run(
        Agent("a", tools=[report], on_reply=turns.append), model=[calls, call("report"), "Here.", "Bye."]
    )
    chat = h.chat()
    [file] = (await chat.ask("Go", id="p")).files
    assert (file.name, file.media_type, file.size) == ("report.csv", "text/csv", 3)
    assert (await until(lambda: turns))[0].files == (await chat.reply("p")).files == [file]
    assert (await chat.transcript())[-2].results[0].files == [file]
    assert [await chat.download(each) for each in (*await chat.files(), "report.csv")] == [
        b"old",
        b"a,b",
        b"a,b",
    ]
    assert (await chat.ask("Thanks")).files == []
    with pytest.raises(InvalidInput, match="has no file"):
        await h.chat().download(file)


async def test_files_outlast_a_summary_within_their_turn_and_come_whole_when_they_are_many(run):
    async def many(ctx: ToolContext, batch: int) -> str:
        for number in range(100):
            ctx.share(f"{batch}-{number}.txt", "x")
        return "word " * 3_000

    steps = iter([call("many", batch=batch) for batch in range(4)])
    agent = Agent("a", tools=[many], compaction=Compaction(threshold=6_000, keep=1_000))
    chat = (
        await run(
            agent,
            model=lambda r: (
                "Summary."
                if "summary" in (r.system + r.text).lower() and not r.results
                else next(steps, "Done.")
            ),
        )
    ).chat()
    reply = await chat.ask("Go")
    assert "summary" in [entry.kind for entry in await chat.transcript()]
    assert len(reply.files) == 400


async def test_a_job_and_a_delegation_pass_their_files_on(run):
    gate = Gate()

    @tool(background=True, background_threshold=0.05)
    async def later(ctx: ToolContext) -> None:
        await gate.opened.wait()
        ctx.share("later.txt", "late")

    def script(request):
        if request.results or "Job" in request.text:
            return "Done."
        quick = call("report", name="quick.txt")
        return (
            [call("later"), quick, call("delegate", agent="scout", task="Go")]
            if request.prompt
            else call("report")
        )

    quick = tool(report, background=True, background_threshold=60)
    h = await run(Agent("a", tools=[later, quick], delegates=[Agent("scout", tools=[report])]), model=script)
    chat = h.chat()
    reply = await chat.ask("Go")
    assert [each.name for each in reply.files] == ["quick.txt", "report.csv"]
    gate.open()
    ended = await event_where(chat, "turn_ended", lambda event: event.turn == 2)
    assert [await chat.download(each) for each in (reply.files[1], *ended.reply.files)] == [b"a,b", b"late"]


async def test_a_fork_takes_the_files_of_its_turn_and_outlasts_its_source(run):
    h = await run(KEEPER, model=obey)
    chat = h.chat()
    await chat.ask([attachment(b"given", title="a.txt"), "put one"])
    await chat.ask("put two")
    await chat.ask("fail three")
    early, late = h.chat(fork_from={"chat": chat.id, "turn": 1}), h.chat(fork_from=chat.id)
    assert [await looked(each) for each in (early, late)] == ["one None", "two None"]
    await late.ask("put own")
    assert await looked(chat) == "two two"
    await chat.delete()
    await late.rewind(0)
    assert [await looked(each) for each in (early, late)] == ["one None", "two own"]
    assert await early.download("a.txt") == b"given"


async def test_a_rewind_takes_the_files_back_and_the_state_if_asked(run):
    chat = (await run(KEEPER, model=obey)).chat()
    await chat.ask("put one")
    await chat.ask("put two")
    await chat.rewind(1)
    assert await looked(chat) == "one two"
    await chat.rewind(1, state=True)
    assert await looked(chat) == "one one"
    await chat.rewind(0, state=True)
    assert await looked(chat) == "None None"
    for turn, found in ((2, "two two"), (4, "one one")):
        await chat.rewind(turn, state=True)
        assert await looked(chat) == found


async def test_state_that_can_no_longer_be_restored_is_not_half_restored(run):
    h = await run(KEEPER, model=obey, skipping=True)
    chat = h.chat()
    await chat.ask("put one")
    await h.advance(timedelta(days=40))
    await chat.ask("put two")
    await chat.rewind(0, state=True)
    assert await looked(chat) == "two two"
    assert "kept for 35 days" in (await chat.status()).rejected[0].reason
    await chat.rewind(1, state=True)
    assert await looked(chat) == "one one"


async def test_a_job_that_ends_after_a_rewind_changes_no_file(run):
    gate = Gate()

    @tool(background=True, background_threshold=0.05)
    async def stubborn(ctx: ToolContext) -> None:
        await ctx.folder.write("notes/now.txt", "late")
        gate.started.append("")
        while not gate.opened.is_set():
            try:
                await gate.opened.wait()
            except asyncio.CancelledError:
                gate.cancelled.append("")

    script = [call("stubborn"), "Begun.", "Hi.", call("look"), "Seen."]
    h = await run(Agent("a", tools=[stubborn, look]), model=script, settings={"abort_grace": 60})
    chat = h.chat()
    await chat.ask("Go")
    await gate.until_started()
    await chat.rewind(0)
    await chat.ask("Hello")
    # A cancellation that came just as its result was being saved would leave the call with none.
    await until(lambda: gate.cancelled)
    gate.open()
    await event_where(chat, "tool_ended", lambda event: not event.is_error)
    await chat.ask("look")
    assert h.model.requests[-1].results == ["None None"]


async def test_a_turn_that_is_tried_again_replies_with_the_files_of_its_first_try(run):
    script = [call("report"), ModelError("overloaded", "Busy.", retryable=True), "Done."]
    h = await run(Agent("a", tools=[report], limits=Limits(model_attempts=1)), model=script, skipping=True)
    id = await (chat := h.chat()).notify("Go")
    await h.advance(timedelta(hours=1))
    reply = await chat.reply(id)
    assert (reply.text, [each.name for each in reply.files]) == ("Done.", ["report.csv"])


async def test_what_a_hook_writes_after_a_turn_belongs_to_that_turn(run):
    gate = Gate()

    async def after_turn(ctx, turn):
        if turn.number == 2:
            await gate.tool.function()
        await put(ctx, f"after{turn.number}")

    chat = (
        await run(Agent("a", skills=[Skill("notes", tools=[look], after_turn=after_turn)]), model=obey)
    ).chat()
    await looked(chat)
    await looked(chat)
    await gate.until_started()
    await chat.rewind(1, state=True)
    await event_where(chat, "controlled")
    gate.open()
    assert await looked(chat) == "after1 after1"
