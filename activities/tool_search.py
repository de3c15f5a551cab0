"""Deferred tools on any model: a search by words, and the tools that a chat's searches have loaded."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from ..protocol.transcript import ResultsEntry
from ..protocol.wire import Json, clip

SEARCH = "search_tools"
MOST_FOUND = 5
MOST_LOADED = 40

_LISTED = re.compile(r"^- ([\w-]+): ", re.MULTILINE)
_WORD = re.compile(r"[A-Z]+(?![a-z])|\d+|[^\W\d_][^\W\d_A-Z]*")


def _words(text: str) -> set[str]:
    return {word.casefold().removesuffix("s") for word in _WORD.findall(text)}


def best_matches(definitions: Sequence[Json], query: str) -> list[Json]:
    """A rare word counts for more than a common one, and a word of the name for twice as much."""
    asked = set(re.findall(r"[\w-]+", query))
    wanted = _words(query)
    hits = [
        (
            _words(each["name"]) & wanted,
            _words(" ".join([each["description"], *each["input_schema"].get("properties", ())])) & wanted,
        )
        for each in definitions
    ]
    spread = Counter(word for name, rest in hits for word in name | rest)
    scored = [
        (
            each["name"] in asked,
            sum((1 + (word in name)) * math.log(1 + len(hits) / spread[word]) for word in name | rest),
            each,
        )
        for each, (name, rest) in zip(definitions, hits, strict=True)
    ]
    scored.sort(key=lambda found: found[:2], reverse=True)
    return [each for named, score, each in scored[:MOST_FOUND] if named or score]


def listing(found: Sequence[Json]) -> str:
    if not found:
        return "No tool matches. Search with other words."
    lines = [f"- {each['name']}: {clip(' '.join(each['description'].split()), 200)}" for each in found]
    return "\n".join(["These tools are now loaded, and you can call them:", *lines])


def loaded_after(loaded: tuple[str, ...], entry: ResultsEntry) -> tuple[str, ...]:
    """The transcript is the only record of what is loaded, so forks, rewinds and retries need no care."""
    searches = [result.text for result in entry.results if result.tool == SEARCH and not result.is_error]
    found = dict.fromkeys(name for text in searches for name in _LISTED.findall(text))
    return (*(name for name in loaded if name not in found), *found)[-MOST_LOADED:] if found else loaded


def on_offer(setup: Json, loaded: Sequence[str]) -> list[Json]:
    """The tools of one step's request."""
    if not setup.get("searched"):
        return setup["tools"]
    # Any tool's result may be too long to show, and then names the tool that reads the rest.
    shown = {*loaded, "read_result"} if loaded else set[str]()
    return [
        {key: value for key, value in tool.items() if key != "defer_loading"}
        for tool in setup["tools"]
        if not tool.get("defer_loading") or tool["name"] in shown
    ]
