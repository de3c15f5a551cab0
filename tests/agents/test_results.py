import itertools
import math
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel

from wakeful.agents.results import to_blocks
from wakeful.agents.tools import ToolError
from wakeful.protocol import limits


class Model(BaseModel):
    value: date | bytes | str


@dataclass
class Data:
    value: object


def image(**source):
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": "AAAA", **source},
    }


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("héllo", "héllo"),
        (None, "(no output)"),
        (" \n", "(no output)"),
        ({"type": "text", "text": ""}, "(no output)"),
        (0, "0"),
        (False, "false"),
        ([], "[]"),
        (["a", "é"], '["a", "é"]'),
        ({10, 9}, "[9, 10]"),
        ({"a", 1}, '["a", 1]'),
        (Decimal("1.10"), "1.10"),
        ([math.nan, -math.inf], '["NaN", "-Infinity"]'),
        ({(1, 2): None, date(2030, 1, 2): 1}, '{"[1, 2]": null, "2030-01-02": 1}'),
        (Data(Model(value=date(2030, 1, 2))), '{"value": {"value": "2030-01-02"}}'),
        ("a\ud800", "a\ufffd"),
        ({"\udc00": b"a\xff"}, '{"\ufffd": "a\ufffd"}'),
        (Model(value=b"\xff"), '{"value": "\ufffd"}'),
        ({"type": "image", "source": "camera"}, '{"type": "image", "source": "camera"}'),
        ({"type": "text", "text": "a", "by": "b"}, '{"type": "text", "text": "a", "by": "b"}'),
        ({"type": "stored", "id": "0" * 32}, '{"type": "stored", "id": "' + "0" * 32 + '"}'),
        ({"type": []}, '{"type": []}'),
    ],
)
def test_a_value_becomes_one_text_block(value, text):
    assert to_blocks(value) == [{"type": "text", "text": text}]


def test_blocks_pass_through_without_what_the_api_would_refuse():
    assert to_blocks(image(data=b"AA\nAA\n")) == [image()]
    cached = {**image(), "cache_control": {"type": "ephemeral"}}
    assert to_blocks(["Chart:", " ", cached]) == [{"type": "text", "text": "Chart:"}, image()]


def cycle():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: {"a": object()}, "type object has no JSON form"),
        (cycle, "contains itself"),
        (itertools.count, "should return a list"),
        (lambda: image(media_type="image/bmp"), "media_type"),
        (lambda: image(data=b"\x89PNG"), "not base64"),
        (lambda: "é" * 600, "larger than"),
        (lambda: range(10**12), "larger than"),
    ],
)
def test_a_result_that_cannot_be_sent_says_that_the_tool_ran(make, why, monkeypatch):
    monkeypatch.setattr(limits, "RESULT_BYTES", 1000)
    with pytest.raises(ToolError, match=f"The tool ran, but .*{why}"):
        to_blocks(make())
