"""A report as one HTML page, which has no script and loads nothing."""

import json
import re
from collections import Counter
from datetime import UTC, datetime
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path

from ..protocol.wire import clip
from .markup import Child, Element, h
from .reports import (
    ComparedTurn,
    Comparison,
    RaisedAttention,
    Rehearsal,
    RehearsedCall,
    RehearsedTurn,
    identity_of_call,
)
from .wording import SOURCES, cost_of, totals

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TEXT_CHARS = 20_000
_GIST_CHARS = 140
# Finding differences takes time that grows with the square of this.
_MOST_WORDS_MARKED = 2_000
_PLACES = 400
"""On the timeline. Each shows the most urgent of the marks that fall there."""
_URGENCY = ("plain", "odd", "attention", "bad")


def to_html(report: Rehearsal | Comparison) -> str:
    """Render a report as one self-contained HTML page."""
    if isinstance(report, Rehearsal):
        title, body = f"Rehearsal of {report.chat_id}", _rehearsal(report)
    else:
        title, body = f"Comparison: {'passed' if report.passed else 'failed'}", _comparison(report)
    main = h(
        "main",
        h("h1", title),
        report.stopped and h("p.box.bad", f"This report is partial. {report.stopped}"),
        h("dl.totals", (h("", h("dt", name), h("dd", value)) for name, value in totals(report).items())),
        h("ul.box.odd", (h("li", note) for note in report.notes)) if report.notes else None,
        body,
    )
    style = Path(__file__).with_name("report.css").read_text("utf-8")
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{h('title', title).html}<style>{style}</style>{main.html}</html>"
    )


def _rehearsal(report: Rehearsal) -> Child:
    items = [(turn.at, _tone(turn), turn) for turn in report.turns]
    rows = sorted(
        [*items, *((each.since, "attention", each) for each in report.attention)], key=lambda r: r[0]
    )
    legend = {"plain": "turn", "odd": "a call had no result", "attention": "attention", "bad": "failed"}
    days = groupby(enumerate(rows), lambda row: f"{row[1][0].astimezone(UTC):%A, %Y-%m-%d}")
    return [
        _timeline(report.start, report.end, [(at, tone) for at, tone, _ in rows], legend),
        None if rows else h("p", "Nothing happened in that time."),
        (
            [h("h2", day), [_row(f"at-{index}", item, report.chat_id) for index, (_, _, item) in own]]
            for day, own in days
        ),
    ]


def _tone(turn: RehearsedTurn) -> str:
    if turn.outcome not in ("completed", "unfinished"):
        return "bad"
    return "odd" if any(call.source == "missing" for call in turn.calls) else "plain"


def _row(id: str, item: RehearsedTurn | RaisedAttention, chat_id: str) -> Element:
    below = h("span.tag", item.chat_id) if item.chat_id != chat_id else None
    if isinstance(item, RaisedAttention):
        kind = h("span.tag.attention", f"attention: {item.kind}")
        return h("p.row", _time(item.since), kind, below, h("span.said", item.message), id=id)
    names = Counter(call.tool for call in item.calls)
    summary = h(
        "summary.row",
        _time(item.at),
        h(f"span.tag.{_tone(item)}", item.cause if item.outcome == "completed" else item.outcome),
        below,
        h("span.gist", clip(item.text or item.input, _GIST_CHARS)),
        h("code", ", ".join(name if count == 1 else f"{name} ({count})" for name, count in names.items())),
        h("span.soft", cost_of(item.usage)),
    )
    return h("details", summary, h(".inside", _input(item), _side(item, _reply(item), set())), id=id)


def _comparison(report: Comparison) -> Child:
    turns = report.turns
    marks = [(turn.before.at, _verdict(turn)) for turn in turns]
    legend = {"plain": "same", "odd": "differs", "bad": "failed a check"}
    by_urgency = sorted(enumerate(turns), key=lambda each: -_URGENCY.index(_verdict(each[1])))
    return [
        _timeline(marks[0][0], marks[-1][0], marks, legend) if marks else None,
        (
            [h("h2", legend[tone].capitalize()), [_compared(f"at-{index}", turn) for index, turn in own]]
            for tone, own in groupby(by_urgency, lambda each: _verdict(each[1]))
        ),
    ]


def _verdict(turn: ComparedTurn) -> str:
    return "bad" if turn.failures else "odd" if turn.differences else "plain"


def _compared(id: str, turn: ComparedTurn) -> Element:
    before, after = turn.before, turn.after
    old, new = _marked(_reply(before), _reply(after))
    summary = h(
        "summary.row",
        h("time", f"{before.at.astimezone(UTC):%Y-%m-%d %H:%M}"),
        h("span.tag", f"{before.chat_id}, turn {before.number}"),
        h("span.gist", clip(before.input, _GIST_CHARS)),
        (h(f"span.tag.{_verdict(turn)}", each) for each in turn.differences),
    )
    inside = h(
        ".inside",
        (h("p.box.bad", f"Failed {each}") for each in turn.failures),
        (h("p.soft", f"{name}: {score}") for name, score in turn.scores.items()),
        _input(before),
        h(
            ".sides",
            h(".before", h("h3", "Before"), _side(before, old, _unmatched(before, after))),
            h(".after", h("h3", "After"), _side(after, new, _unmatched(after, before))),
        ),
    )
    return h("details", summary, inside, id=id, **({"open": ""} if turn.failures else {}))


def _unmatched(turn: RehearsedTurn, other: RehearsedTurn) -> set[int]:
    """The places of the calls that the other side did not make."""
    left = Counter(identity_of_call(call.tool, call.arguments) for call in other.calls)
    places: set[int] = set()
    for index, call in enumerate(turn.calls):
        left[identity := identity_of_call(call.tool, call.arguments)] -= 1
        if left[identity] < 0:
            places.add(index)
    return places


def _marked(old: str, new: str) -> tuple[Child, Child]:
    a, b = (re.findall(r"\S+\s*|\s+", text) for text in (old, new))
    if max(len(a), len(b)) > _MOST_WORDS_MARKED:
        return old, new
    steps = SequenceMatcher(None, [each.strip() for each in a], [each.strip() for each in b]).get_opcodes()
    return (
        [a[i:j] if step == "equal" else h("del", a[i:j]) for step, i, j, _, _ in steps],
        [b[i:j] if step == "equal" else h("ins", b[i:j]) for step, _, _, i, j in steps],
    )


def _reply(turn: RehearsedTurn) -> str:
    return clip(turn.text, _TEXT_CHARS)


def _input(turn: RehearsedTurn) -> Element:
    return h("blockquote.said", clip(turn.input, _TEXT_CHARS))


def _side(turn: RehearsedTurn, reply: Child, changed: set[int]) -> Child:
    return [
        (_call(call, index in changed) for index, call in enumerate(turn.calls)),
        h("p.said", reply),
        turn.error and h("p.box.bad", turn.error.message),
        h("p.soft", " · ".join(filter(None, (turn.outcome, turn.model, cost_of(turn.usage))))),
    ]


def _call(call: RehearsedCall, changed: bool) -> Element:
    arguments = clip(json.dumps(call.arguments, ensure_ascii=False), _TEXT_CHARS)
    return h(
        ".call.changed" if changed else ".call",
        h("code", h("b", call.tool), " ", arguments),
        h("span.tag.odd" if call.source == "missing" else "span.tag", SOURCES[call.source]),
        h("span.tag.bad", "error") if call.is_error else None,
        call.result and h("p.said.soft", clip(call.result, _TEXT_CHARS)),
    )


def _time(time: datetime) -> Element:
    return h("time", f"{time.astimezone(UTC):%H:%M}")


def _timeline(
    start: datetime, end: datetime, marks: list[tuple[datetime, str]], legend: dict[str, str]
) -> Element:
    """Each mark links to the row of its index."""
    seconds = max((end - start).total_seconds(), 1)
    places: dict[int, Element] = {}
    for index, (at, tone) in sorted(enumerate(marks), key=lambda each: _URGENCY.index(each[1][1])):
        place = round(min(max((at - start).total_seconds() / seconds, 0), 1) * _PLACES)
        label = f"{at.astimezone(UTC):%Y-%m-%d %H:%M}: {legend[tone]}"
        places[place] = h(
            f"a.{tone}", href=f"#at-{index}", title=label, style=f"left:{100 * place / _PLACES}%"
        )
    ends = [h("span", f"{each.astimezone(UTC):%Y-%m-%d %H:%M} UTC") for each in (start, end)]
    keys = h("span", (h(f"span.tag.{tone}", words) for tone, words in legend.items()))
    return h("figure", h(".timeline", places.values()), h("figcaption.soft", ends[0], keys, ends[1]))
