"""A local stand-in for Anthropic's Messages API, which refuses what the API refuses (see api_rules.py).

    with Api(["Hello", [think("Hm"), "Looking.", use("stock_level", sku="A-12")], HttpError(529)]) as api:
        model = api.model()          # an AnthropicModel; or give a subprocess `api.env`
        ...
        assert api.requests[0]["messages"] and not api.refusals

`with` serves sync and async tests alike, as the server has its own threads. The script is a list, taken in
order, or a function of the request's body, which may block. Assign `api.script` to change it. With no script
it is `echo`. An item is an `HttpError`, one part, a list of parts or `Answer(*parts, stop_reason=, usage=)`.

    "text", think("..."), use("tool", **arguments), a raw block    content
    CutCall("tool")                                                a call's JSON, cut by max_tokens
    StreamError(), Drop(), EndEarly()                              the stream fails at this point
    hold = Hold()                                                  it waits here: await hold.until_reached(),
                                                                   hold.release(), await hold.until_closed()

`requests` holds the accepted bodies and `refusals` the reasons for the rest, which take no item from
the script. A script that runs out or raises is a refusal too. `headers` has each request's, and
`connections` counts TCP connections. For benchmarks, `validate=False` skips the rules, `record=False` keeps
no bodies and `unstreamed=True` also answers requests that do not stream, as Wakeful's always do.

With `api.cache = PromptCache()`, usage follows the rules of the prompt cache, and `api.cache.bills` has each
request's bill (see api_cache.py). Without it, all input is plain.

`gone` holds the ids of deleted files and containers, and expired URLs. Past `context_window`, it acts as
the server that `full` names: "anthropic", "vllm", "llama.cpp", or "ollama", which drops old messages.

As a process, it prints its URL and serves until stopped. `GET /stats` gives its counts and refusals:

    python -m tests.support.api [--port N] [--script module:function] [--context-window N] [--no-validate]
"""

import argparse
import contextlib
import functools
import json
import pkgutil
import re
import select
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .api_rules import MAX_REQUEST_BYTES, blocks_of, count_tokens, problems, unusable_files
from .api_script import Answer, CutCall, Drop, EndEarly, Hold, HttpError, StreamError, events, think, use

__all__ = [
    "KEY",
    "Answer",
    "Api",
    "CutCall",
    "Drop",
    "EndEarly",
    "Hold",
    "HttpError",
    "StreamError",
    "echo",
    "problems",
    "prompt_of",
    "results_of",
    "system_of",
    "think",
    "use",
]

KEY = "sk-ant-local-stand-in"
_VERTEX = re.compile(r".*/publishers/anthropic/models/(.+):streamRawPredict")


def prompt_of(body):
    """The last text that a person wrote in a request's last message, or ""."""
    texts = [block["text"] for block in blocks_of(body["messages"][-1]) if block["type"] == "text"]
    return next((text for text in reversed(texts) if not text.startswith("<wakeful")), "")


def system_of(body):
    """A request's system prompt, as one text."""
    return "".join(block["text"] for block in body["system"])


def results_of(body):
    """The text of each tool result in a request's last message."""
    results = [block for block in blocks_of(body["messages"][-1]) if block["type"] == "tool_result"]
    return ["".join(part.get("text", "") for part in blocks_of(result)) for result in results]


def echo(body):
    """Repeats the prompt or the results. The prompt `call NAME {"json": "arguments"}` calls that tool."""
    if results := results_of(body):
        return "Result: " + ", ".join(results)
    if call := re.fullmatch(r"call ([\w-]+) ?(\{.*\})?", prompt_of(body), re.DOTALL):
        return use(call[1], **json.loads(call[2] or "{}"))
    return f"Echo: {prompt_of(body)}"


class Api:
    def __init__(
        self,
        script=echo,
        *,
        key=KEY,
        context_window=1_000_000,
        port=0,
        validate=True,
        record=True,
        unstreamed=False,
    ):
        self.script = script
        self.key = key
        self.context_window = context_window
        self.validate = validate
        self.record = record
        self.unstreamed = unstreamed
        self.requests = []
        self.headers = []
        self.refusals = []
        self.cache = None
        self.gone = set()
        self.full = "anthropic"
        self.accepted = 0
        self.connections = 0
        self._paused = []
        self._sockets = set()
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": key}

    @property
    def script(self):
        return self._script

    @script.setter
    def script(self, script):
        self._script = script if callable(script) else list(script)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def model(self, *name, **options):
        """An `AnthropicModel` whose client talks to this server."""
        from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient

        from wakeful.models import AnthropicModel
        from wakeful.models.transport import Transport

        http = DefaultAsyncHttpxClient(transport=Transport(_tls()))
        client = AsyncAnthropic(base_url=self.url, api_key=self.key, http_client=http)
        return AnthropicModel(*name, client=client, **options)

    def _refuse(self, status, reason, **fields):
        self.refusals.append(reason)
        return HttpError(status, reason, fields={name: value for name, value in fields.items() if value})

    def _overflow(self, body, tokens):
        size, asked = self.context_window, tokens + body["max_tokens"]
        if self.full == "vllm" and asked > size:
            return self._refuse(
                400, f"This model's maximum context length is {size} tokens. You asked for {asked}."
            )
        if tokens <= size or self.full == "ollama":
            return None
        if self.full == "llama.cpp":
            reason = "the request exceeds the available context size, try increasing it"
            return self._refuse(400, reason, type="exceed_context_size_error", n_ctx=size)
        return self._refuse(400, f"prompt is too long: {tokens} tokens > {size} maximum")

    def _answer(self, path, headers, raw):
        """An `HttpError`, the events to stream, or a whole message."""
        if self.record:
            self.headers.append(headers)
        if self.key not in (
            headers.get("x-api-key"),
            headers.get("authorization", "").removeprefix("Bearer "),
        ):
            return self._refuse(401, "invalid x-api-key")
        if len(raw) > MAX_REQUEST_BYTES:
            return self._refuse(413, "Request exceeds the maximum size")
        try:
            body = json.loads(raw.decode())
        except ValueError as error:
            return self._refuse(400, f"The request body is not valid JSON: {error}")
        if vertex := _VERTEX.fullmatch(path):
            del body["anthropic_version"]
            body["model"] = vertex[1]
        elif path.partition("?")[0] != "/v1/messages":
            return self._refuse(404, f"Not found: {path}")
        if self.validate and (found := problems(body, paused=self._paused)):
            return self._refuse(400, "; ".join(found[:5]))
        if not body.get("stream") and not self.unstreamed:
            return self._refuse(400, "stream: the stand-in only streams")
        tokens = count_tokens(body, len(raw)) if self.validate else len(raw) // 4
        if self.validate and (unusable := unusable_files(body, self.gone)):
            return self._refuse(*unusable[:2], details=unusable[2])
        if self.validate and (overflow := self._overflow(body, tokens)):
            return overflow
        while self.full == "ollama" and tokens > self.context_window and len(body["messages"]) > 1:
            tokens -= len(json.dumps(body["messages"].pop(0), separators=(",", ":"))) // 4
        with self._lock:
            self.accepted += 1
            if self.record:
                self.requests.append(body)
        try:
            item = self.script(body) if callable(self.script) else self.script.pop(0)
        except Exception as error:
            return self._refuse(400, f"the stand-in's script ran out or failed: {error!r}")
        if isinstance(item, HttpError):
            return item
        if not isinstance(item, Answer):
            item = Answer(*item) if isinstance(item, list) else Answer(item)
        usage = self.cache.bill(body).usage() if self.cache else {"input_tokens": tokens}
        streamed = events(item, body, usage, self._paused)
        return streamed if body.get("stream") else _whole(streamed)


def _whole(streamed):
    """The message that a stream of text and calls adds up to."""
    message, pieces = next(streamed)["message"], []
    for event in streamed:
        match event["type"]:
            case "content_block_start":
                message["content"].append(block := event["content_block"])
            case "content_block_delta":
                pieces.append(event["delta"].get("text") or event["delta"]["partial_json"])
            case "content_block_stop":
                text, pieces = "".join(pieces), []
                block |= {"text": text} if block["type"] == "text" else {"input": json.loads(text or "{}")}
            case "message_delta":
                message |= event["delta"]
                message["usage"]["output_tokens"] = event["usage"]["output_tokens"]
    return message


@functools.cache
def _tls():
    """Each client would otherwise load every root certificate, for a server that has no TLS."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 1 << 16

    def log_message(self, *_):
        pass

    def handle(self):
        api = self.server.api
        with api._lock:
            api.connections += 1
        api._sockets.add(self.connection)
        # Tests cancel requests and kill workers, so a client may vanish at any point.
        with contextlib.suppress(OSError):
            super().handle()
        api._sockets.discard(self.connection)

    def finish(self):
        with contextlib.suppress(OSError):
            super().finish()

    def do_GET(self):
        api = self.server.api
        self._send_json(
            200, {"accepted": api.accepted, "connections": api.connections, "refusals": api.refusals}
        )

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionAbortedError
        answer = self.server.api._answer(self.path, self.headers, raw)
        if isinstance(answer, HttpError):
            wait = {} if answer.retry_after is None else {"retry-after": answer.retry_after}
            self._send_json(answer.status, answer.body(), {**wait, **(answer.headers or {})})
        elif isinstance(answer, dict):
            self._send_json(200, answer)
        else:
            self._stream(answer)

    def _send_head(self, status, headers):
        self.send_response_only(status)
        for name, value in {"request-id": "req_local", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_json(self, status, value, headers=None):
        data = json.dumps(value).encode()
        self._send_head(
            status, {"content-type": "application/json", "content-length": len(data), **(headers or {})}
        )
        self.wfile.write(data)

    def _stream(self, answer):
        self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        pending = []
        for event in answer:
            if isinstance(event, dict):
                pending.append(event)
                continue
            if isinstance(event, StreamError):
                pending.append({"type": "error", "error": {"type": event.type, "message": event.message}})
            if isinstance(event, StreamError | EndEarly):
                break
            self._send_events(pending)
            self.wfile.flush()
            if isinstance(event, Drop) or not self._wait(event):
                self.close_connection = True
                return
        self._send_events(pending)
        self.wfile.write(b"0\r\n\r\n")

    def _send_events(self, pending):
        if data := "".join(f"event: {one['type']}\ndata: {json.dumps(one)}\n\n" for one in pending).encode():
            self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        pending.clear()

    def _wait(self, hold):
        """Whether the hold was released. A client sends nothing while it waits, so readable means closed."""
        hold.reached.set()
        poll = select.poll()
        poll.register(self.connection, select.POLLIN)
        while not hold.released.is_set():
            if poll.poll(10):
                hold.closed_at = time.monotonic()
                hold.closed.set()
                return False
        return True


def main():
    parser = argparse.ArgumentParser(description="A local stand-in for the Messages API.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--script", type=pkgutil.resolve_name, default=echo, metavar="MODULE:FUNCTION")
    parser.add_argument("--context-window", type=int, default=1_000_000)
    parser.add_argument("--no-validate", dest="validate", action="store_false")
    with Api(**vars(parser.parse_args()), record=False) as api, contextlib.suppress(KeyboardInterrupt):
        print(api.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
