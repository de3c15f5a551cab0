"""Costly input is refused before the work that it would cause, and counts against its caller's rate."""

import json
import random
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx2
import pytest

from tests.gateway.test_guard import guarded
from tests.support.gateway import AUTH, bearer, token
from wakeful.client import InvalidInput, connect
from wakeful.gateway import costs, rates
from wakeful.gateway.app import create_app
from wakeful.gateway.settings import GatewaySettings
from wakeful.protocol import limits

pytestmark = pytest.mark.long

JSON = {"Content-Type": "application/json", "A2A-Version": "1.0"}
FORM = {"Content-Type": "multipart/form-data; boundary=b"}
SEEDS = range(4)
SMALL_VALUES = [[], {}, 0, "", None, [[0]], {"a": {}}, '\\",[{', "\u2200\u5c22"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"]
# Work that goes by the item takes at least one call for each, and no input here has fewer items than this.
FEW_CALLS = 10_000


@contextmanager
def counting_calls():
    """Counts the calls of Python functions on this thread, which is work that no machine's speed changes."""
    counted = SimpleNamespace(calls=0)

    def count(frame, event, arg):
        counted.calls += event == "call"

    sys.setprofile(count)
    try:
        yield counted
    finally:
        sys.setprofile(None)


@pytest.fixture
async def wakeful(temporal, tmp_path):
    async with connect(temporal, task_queue=tmp_path.name, db=f"sqlite:///{tmp_path}/unused.db") as client:
        yield client


@pytest.fixture
async def http(wakeful):
    app = create_app(wakeful, GatewaySettings.load(requests_per_minute=10**6))
    transport = httpx2.ASGITransport(app, client=("127.0.0.1", 1))
    async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
        client.posts = [path for path, methods in app.openapi()["paths"].items() if "post" in methods]
        await client.post("/v1/chats/a/send", json={})  # The first request builds the routes.
        yield client


def wide(dice, values):
    """JSON of more than this many values, side by side in some shape."""
    item = json.dumps(dice.choice(SMALL_VALUES), ensure_ascii=False)
    row = dice.choice([1, 7, 500])
    cell = item if row == 1 else f"[{','.join([item] * row)}]"
    return f'{{"note":"\u2200\\\\","a":[{",".join([cell] * (values // row + 1))}]}}'


async def refusal(http, path, content, headers=JSON):
    request = http.build_request("POST", path, content=content, headers=headers)
    with counting_calls() as counted:
        answer = await http.send(request)
    assert counted.calls < FEW_CALLS, answer.text
    assert len(answer.content) < 2_000
    return answer.status_code, answer.json().get("error", answer.json())["message"]


async def test_every_route_refuses_wide_json_in_any_encoding(http):
    dice = random.Random(0)
    # A webhook's body is not parsed before its signature is checked.
    public = ("/sign-in", "/v1/hooks/{name}")
    paths = [path.replace("{chat_id}", "a") for path in http.posts if path not in public]
    assert "/v1/chats/a/send" in paths
    for path in [*paths, "/a2a/rest/message:send"]:
        body = f'{{"content":"Hi","properties":{wide(dice, limits.JSON_VALUES)}}}'
        status, message = await refusal(http, path, body.encode(dice.choice(ENCODINGS)))
        assert (status, "200000 values" in message) == (413, True), path


@pytest.mark.parametrize("headers", [JSON, {}, {"Content-Type": "Application/A2A+JSON ; charset=utf-8"}])
async def test_a2a_takes_fewer_values(http, headers):
    body = '{"message":{"parts":[' + ",".join(["{}"] * costs.A2A_VALUES) + "]}}"
    for path, expected in [("/a2a", 200), ("/a2a/", 200), ("/a2a/rest/message:stream", 413)]:
        status, message = await refusal(http, path, body, headers)
        assert (status, "20000 values" in message) == (expected, True)


async def test_each_other_kind_of_costly_request_is_refused_with_its_limit(http):
    send, attach, many = "/v1/chats/a/send", "/v1/chats/a/attach", 20_000
    part = '--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    urlencoded = {"Content-Type": "application/x-www-form-urlencoded"}
    for path, body, headers, status, limit in [
        (send, {"content": [{"type": "text", "text": "a"}] * many}, JSON, 422, "2000 items"),
        (send, {"content": [None] * many}, JSON, 422, "2000 items"),
        (send, dict.fromkeys(range(many)), JSON, 422, "2000 fields"),
        ("/v1/chats", {"prompt": [{}] * many}, JSON, 422, "2000 items"),
        ("/v1/chats", {"skills": [""] * many}, JSON, 422, "2000 items"),
        ("/v1/chats", {"fork_from": dict.fromkeys(range(many))}, JSON, 422, "2000 items"),
        ("/v1/chats", {"context": {"a": [float("nan")] * many}}, JSON, 422, "finite"),
        ("/v1/chats", {"idle_timeout": "1" * 2_000_000}, JSON, 422, "1.5 MB"),
        (send, {"properties": {"a": [10**1000] * 100}}, JSON, 413, "1000 digits"),
        (send, "[" * 190_000, JSON, 400, "64 levels"),  # Python 3.15 parses 50,000 levels.
        (send, '{"properties":' + "[" * 100 + "]" * 100 + "}", JSON, 422, "64 levels"),
        (send, b'{"content":"' + b"\xed\xa0\x80" * many + b'"}', JSON, 400, "not UTF-8"),
        (attach, f"{part}a\r\n" * many, FORM, 413, "32 parts"),
        (attach, part + "\r\n--b\rx" * many, FORM, 413, "32 parts"),
        (attach, "text=" + "%41" * 2 * many, urlencoded, 422, "multipart/form-data"),
        (f"{send}?{'a&' * 100}", {}, JSON, 414, "100 fields"),
        (f"/v1/chats/{'a' * 16_000}/send", {}, JSON, 414, "16000 bytes"),
    ]:
        found = await refusal(http, path, json.dumps(body) if isinstance(body, dict) else body, headers)
        assert (found[0], limit in found[1]) == (status, True), (limit, found)


@pytest.mark.parametrize("depth", [20_000, 190_000])
async def test_deep_json_is_refused_however_deep_this_python_can_parse(http, depth):
    body = '{"properties":' + "[" * depth + "]" * depth + "}"
    status, message = await refusal(http, "/v1/chats/a/send", body)
    assert status in (400, 422)
    assert "64 levels" in message


@pytest.mark.parametrize("seed", SEEDS)
async def test_what_people_really_send_is_let_through(seed):
    dice = random.Random(seed)
    table = "".join(dice.choices(['"a,b",', "[1],", "{\\},", "\u2200,\r\n"], k=limits.JSON_VALUES * 2))
    records = [{"id": 2**256 + number, "tags": []} for number in range(2_000)]
    body = json.dumps({"content": table, "properties": {"records": records}}, ensure_ascii=False)
    for path in ("/v1/chats/a/send", "/a2a"):
        answer = await guarded().post(path, content=body.encode(dice.choice(ENCODINGS)), headers=JSON)
        assert answer.status_code == 204


async def test_a_long_token_is_refused_unread():
    answer = await guarded(**AUTH).get("/v1/caller", headers=bearer(token(groups="a" * 32_000)))
    assert (answer.status_code, "32000 characters" in answer.text) == (401, True)


@pytest.mark.parametrize(
    ("path", "body", "statuses"),
    [
        ("/v1/chats", json.dumps([0] * 100_000), [204, 204, 429]),
        ("/v1/chats", json.dumps([0] * 300_000), [413, 429, 429]),
        ("/a2a", json.dumps("a" * 5_000_000), [204, 204, 429]),
        ("/v1/chats", json.dumps("a," * 300_000), [204, 204, 204]),
    ],
    ids=["values", "refused", "bytes", "commas in text"],
)
async def test_a_costly_body_counts_as_many_requests_of_its_own_caller(monkeypatch, path, body, statuses):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(rates, "time", clock)
    http = guarded(requests_per_minute=100, **AUTH)

    async def post(sub, content):
        return await http.post(path, content=content, headers=JSON | bearer(token(sub)))

    answers = [await post("ada", body) for _ in statuses]
    assert [answer.status_code for answer in answers] == statuses
    assert (await post("bob", "{}")).status_code == 204
    clock.monotonic = lambda: int(answers[-1].headers.get("Retry-After", 0))
    assert (await post("ada", "{}")).status_code == 204


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_client_refuses_costly_arguments_before_it_copies_them(wakeful, seed):
    dice, chat = random.Random(seed), wakeful.chat("a")
    doubling, circular = [dice.choice(SMALL_VALUES)], {}
    for _ in range(60):
        doubling = dice.choice([[doubling, doubling], (doubling, doubling), {"a": doubling, "b": doubling}])
    circular["a"] = [circular] * 100

    async def start(data):
        wakeful.chat("a", metadata=data)

    calls = [
        start,
        lambda data: chat.send("Hi", properties=data),
        lambda data: chat.ask("Hi", output_schema=data),
        lambda data: chat.configure(context=data),
        lambda data: chat.decide("call", True, arguments=data),
    ]
    for value, limit in [
        (json.loads(wide(dice, limits.JSON_VALUES)), "200000 values"),
        (doubling, "200000 values"),
        (circular, "200000 values"),
        (["a" * 1_000_000] * 20_000, "30 MB"),
        (-(10 ** dice.randint(1_000, 9_000)), "1000 digits"),
    ]:
        for call in dice.sample(calls, 2):
            with pytest.raises(InvalidInput, match=limit):
                await call({"a": value})
    with counting_calls() as counted, pytest.raises(InvalidInput, match="2000 items"):
        await chat.send(["a"] * 20_000)
    assert counted.calls < FEW_CALLS
