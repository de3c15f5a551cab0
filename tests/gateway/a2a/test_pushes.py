"""Pushes and pruning, which Temporal runs on the gateways' own worker."""

import asyncio
import logging
import socket
import ssl
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from ipaddress import ip_address

import httpx2
import jwt
import pytest
from a2a import types
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from sqlalchemy import func, select, update
from temporalio.service import RPCError

from tests.support.a2a import Receiver, client, pushes_ended, request, send, state, task_in
from tests.support.gateway import gateway
from tests.support.waiting import until
from wakeful.capabilities.a2a import tables
from wakeful.capabilities.a2a.tables import FINAL
from wakeful.client.screening import Forbidden
from wakeful.gateway.a2a.settings import A2aSettings
from wakeful.gateway.a2a.webhooks import post

pytestmark = pytest.mark.long


def hook(url, **fields):
    return {"task_push_notification_config": types.TaskPushNotificationConfig(url=url, **fields)}


async def test_a_push_is_signed_and_retried_and_its_credentials_stay_secret(h, receiver, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.INFO, "sse_starlette")
    receiver.statuses = [503]
    credentials = types.AuthenticationInfo(scheme="Bearer", credentials="s3cret-a")
    url = f"{receiver.url}?key=s3cret-b"
    async with gateway(h) as g, gateway(h) as other:
        options = hook(url, token="s3cret-c", authentication=credentials)
        task = await send(await client(g), "hello", context=h.chat().id, **options)
        (workflow,) = await pushes_ended(h, task.id)
        keys = [(await each.http().get("/.well-known/jwks.json")).json() for each in (g, other)]

    assert [status for status, *_ in receiver.requests[:2]] == [503, 200]
    assert receiver.states[-1] == "completed"
    _, headers, body = receiver.requests[-1]
    assert b"You said: hello" in body
    assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer s3cret-a", "s3cret-c")
    signature = headers["Wakeful-Signature"]
    assert keys[0] == keys[1]
    key = jwt.PyJWKSet.from_dict(keys[0])[jwt.get_unverified_header(signature)["kid"]]
    claims = jwt.decode(signature, key, ["ES256"], audience=url)
    assert (claims["task_id"], claims["request_body_sha256"]) == (task.id, sha256(body).hexdigest())
    history = b"".join(event.SerializeToString() for event in (await workflow.fetch_history()).events)
    assert task.id.encode() in history
    assert b"s3cret" not in history
    assert "s3cret" not in caplog.text + "".join(capfd.readouterr())


async def test_a_task_cancelled_under_a_subscriber_sends_and_pushes_one_final_state(h, receiver):
    async with gateway(h) as g, gateway(h) as other:
        a2a, second = await client(g, streaming=True), await client(other)
        message = request("hold", context=h.chat().id, **hook(receiver.url))
        stream = a2a.send_message(message)
        id = (await anext(stream)).task.id
        await until(lambda: receiver.states == ["working"])
        await asyncio.gather(*(each.cancel_task(types.CancelTaskRequest(id=id)) for each in (a2a, second)))
        sent = [state(each.status_update) async for each in stream if each.HasField("status_update")]
        await pushes_ended(h, id)
        assert [state(each.task) async for each in second.send_message(message)] == ["canceled"]
        await pushes_ended(h, id)
    assert [each for each in sent if each in FINAL] == ["canceled"]
    assert receiver.states == ["working", "canceled"]


async def test_a_task_that_ends_while_no_gateway_runs_is_pushed_by_the_next(h, receiver):
    chat = h.chat()
    async with gateway(h) as g:
        task = await send(await client(g), "refund 5", context=chat.id, **hook(receiver.url))
        await until(lambda: "input_required" in receiver.states)
    await chat.decide((await chat.status()).approvals[0].call_id, True)
    await chat.reply(task.id)
    assert "completed" not in receiver.states
    async with gateway(h):
        await pushes_ended(h, task.id)
    assert receiver.states.count("completed") == 1


async def test_webhooks_are_listed_without_credentials_limited_and_deleted(h, receiver):
    chat = h.chat()
    await chat.pause()
    async with gateway(h) as g:
        a2a = await client(g, binding="HTTP+JSON")
        task = await send(a2a, "hello", context=chat.id, return_immediately=True)

        async def create(id, **fields):
            config = types.TaskPushNotificationConfig(task_id=task.id, id=id, url=receiver.url, **fields)
            return await a2a.create_task_push_notification_config(config)

        with pytest.raises(InvalidParamsError, match="token must be one line"):
            await create("0", token="a\r\nX-Other: b")
        for id in "01234567890":
            await create(
                id, token=id, authentication=types.AuthenticationInfo(scheme="Basic", credentials="x")
            )
        with pytest.raises(InvalidParamsError, match="at most 10"):
            await create("more")
        for id in "123456789":
            await a2a.delete_task_push_notification_config(
                types.DeleteTaskPushNotificationConfigRequest(task_id=task.id, id=id)
            )
        listed = await a2a.list_task_push_notification_configs(
            types.ListTaskPushNotificationConfigsRequest(task_id=task.id)
        )
        assert [(each.id, each.authentication.credentials) for each in listed.configs] == [("0", "")]
        await chat.resume()
        await pushes_ended(h, task.id)
    assert {headers["X-A2A-Notification-Token"] for _, headers, _ in receiver.requests} == {"0"}


async def test_a_redirect_is_not_followed(h, receiver):
    with Receiver() as elsewhere:
        receiver.statuses, receiver.location = [307], elsewhere.url
        async with gateway(h) as g:
            a2a = await client(g)
            task = await send(a2a, "hello", context=h.chat().id)
            config = types.TaskPushNotificationConfig(task_id=task.id, url=receiver.url)
            await a2a.create_task_push_notification_config(config)
            await pushes_ended(h, task.id)
    assert (len(receiver.requests), elsewhere.requests) == (1, [])


async def test_loopback_is_refused_by_default_however_it_is_spelled():
    with Receiver() as own:
        for host in ("127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"):
            with pytest.raises(Forbidden, match="private"):
                await post(f"http://{host}:{own.port}/", b"{}", {}, A2aSettings())
        narrow = A2aSettings(push_networks=["127.0.0.1/32"], push_hosts=["*.hooks.test"])
        with pytest.raises(Forbidden, match="PUSH_HOSTS"):
            await post(own.url, b"{}", {}, narrow)
    assert not own.requests


def test_only_public_addresses_pass_and_only_over_https():
    """A judgement on the address alone: nothing is resolved or connected to."""

    def why(address, scheme="https"):
        return A2aSettings().screen.refusal(ip_address(address), scheme)

    private = "10.0.0.1 192.168.0.1 100.64.0.1 169.254.0.1 0.0.0.0 224.0.0.1 :: ::1 fd00::1 fe80::1 fec0::1"
    wrapped = "::ffff:10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: ::10.0.0.1"
    assert all("private" in why(each) for each in f"{private} {wrapped}".split())
    assert why("93.184.0.1") is why("2600::1") is None
    assert "https" in why("93.184.0.1", "http")


def certified(host, path):
    """A server's TLS context, with a self-signed certificate that is also written to `path`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={host}")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(private + certificate.public_bytes(Encoding.PEM))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


async def test_a_push_goes_to_the_screened_address_and_checks_the_certificate_by_name(monkeypatch, tmp_path):
    real, lookups = socket.getaddrinfo, []

    def resolve(host, *args, **options):
        lookups.append(host)
        return real("127.0.0.1", *args, **options)

    settings = A2aSettings(push_networks=["127.0.0.1/32"])
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "hooks.pem"))
    with Receiver(certified("hooks.test", tmp_path / "hooks.pem")) as own:
        monkeypatch.setattr(socket, "getaddrinfo", resolve)
        assert await post(f"https://hooks.test:{own.port}/", b"{}", {}, settings) == 200
        with pytest.raises(httpx2.ConnectError):
            await post(f"https://other.test:{own.port}/", b"{}", {}, settings)
    assert [each for each in lookups if each in ("hooks.test", b"hooks.test")] == ["hooks.test"]
    assert [headers["Host"] for _, headers, _ in own.requests] == [f"hooks.test:{own.port}"]


async def test_a_weekly_schedule_prunes_tasks_that_ended_30_days_ago(h, receiver):
    context, store = h.chat().id, await h.client._connection.store()
    schedule = h.client.temporal.get_schedule_handle(f"{h.client.task_queue}-a2a-prune")

    async def described():
        with suppress(RPCError):
            return await schedule.describe()

    async def count(table):
        return await store.read(lambda c: c.scalar(select(func.count()).select_from(table)))

    async with gateway(h) as g:
        a2a = await client(g)
        old = await send(a2a, "old", id="m-old", context=context, **hook(receiver.url))
        recent, waiting = [await send(a2a, each, context=context) for each in ("recent", "refund 5")]
        await pushes_ended(h, old.id)
        for task, days in ((old, 31), (recent, 29), (waiting, 31)):
            aged = update(tables.a2a_tasks).where(tables.a2a_tasks.c.id == task.id)
            aged = aged.values(updated_at=time.time() - days * 86_400)
            await store.database.write(lambda c, aged=aged: c.execute(aged))

        assert (await until(described)).schedule.spec.intervals[0].every == timedelta(weeks=1)
        await schedule.trigger()

        async def pruned():
            return await count(tables.a2a_tasks) == 2

        await until(pruned)
        with pytest.raises(TaskNotFoundError):
            await a2a.get_task(types.GetTaskRequest(id=old.id))
        assert (await count(tables.a2a_messages), await count(tables.a2a_webhooks)) == (2, 0)
        await task_in(a2a, waiting.id, "input_required")
        assert (await send(a2a, "old", id="m-old", context=context)).artifacts == old.artifacts
    assert len(h.model.requests) == 3
