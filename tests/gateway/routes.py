"""The routes of the gateway, for the tests that go through them all."""

# A valid request for each route that names a chat. A new route fails those tests until it is listed.
READS = [
    "",
    "/transcript",
    "/timeline",
    "/events",
    "/replies/{prompt_id}",
    "/acts",
    "/settings",
    "/entry_states",
]
READS += ["/files", "/files/{sha256}", "/branches"]
CONTROLS = {
    "/remind": {"key": "k", "content": "x"},
    "/withdraw": {"prompt_id": "secret"},
    "/abort": {},
    "/pause": {},
    "/resume": {},
    "/retry": {},
    "/dismiss": {},
    "/set_alarm": {"in_seconds": 1},
    "/cancel_alarm": {"id": "a"},
    "/answer": {"id": "q", "content": "Yes"},
    "/decide": {"call_id": "c", "approve": True},
    "/rewind": {"turn": 0},
    "/switch_branch": {"number": 1},
    "/steer_queued": {"prompt_ids": ["secret"]},
    "/hand_off": {"agent": "a"},
    "/configure": {},
    "/close": {},
    "/steer": {"prompt_id": "secret"},
}
PROMPTS = ["/send", "/steer", "/notify", "/ask", "/attach"]


async def operations(g):
    paths = (await g.http().get("/openapi.json")).json()["paths"]
    # A webhook's signature takes the place of a token.
    private = [path for path in paths if path.startswith("/v1/") and not path.startswith("/v1/hooks/")]
    return [(method.upper(), path) for path in private for method in paths[path]]
