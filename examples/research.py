"""A research lead that splits a question among delegates, which work in parallel in chats of their own.

wakeful dev examples/research.py
wakeful send study "How does Wakeful survive a crash, and what does a turn cost?"
wakeful ps study
"""

from pathlib import Path

from wakeful.agents import Agent, Limits, ToolError, tool

LIBRARY = Path(__file__).parents[1] / "docs"


def pages() -> dict[str, str]:
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(LIBRARY.glob("*.md"))}


@tool(idempotent=True)
def search(word: str) -> list[str]:
    """The names of the library's pages that hold a word."""
    return [name for name, text in pages().items() if word.casefold() in text.casefold()]


@tool(idempotent=True)
def read(page: str) -> str:
    """One page of the library."""
    if (text := pages().get(page)) is None:
        raise ToolError("There is no such page. Use a name that search gave.")
    return text


reader = Agent(
    "reader",
    description="Answers one narrow question from the library, and names its sources.",
    instructions="Answer only from pages that you have read, and name them.",
    tools=[search, read],
)

lead = Agent(
    "lead",
    instructions="Split the question into narrow ones, delegate them all in one step, and join the answers.",
    delegates=[reader],
    # The budget covers the lead and all its readers together.
    limits=Limits(max_fan_out=5, max_tokens=2_000_000),
)
