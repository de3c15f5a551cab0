"""A chat's context as a turn begins: each reference that the agent has a resolver for becomes its value."""

from copy import deepcopy

from pydantic_core import to_jsonable_python

from ...agents.agent import OWN
from ...protocol import limits
from ...protocol.wire import Json, json_size, scrub
from ...store.errors import StoreError
from ..runtime.registry import LIVE_CONTEXT
from ..user_code.unit_of_work import UnitOfWork

_UNKNOWN = "Its value is not known."


async def current_context(unit: UnitOfWork) -> tuple[Json, list[str]]:
    """Also the names whose resolvers failed. Each of those has its last good value, if it ever had one."""
    context, stale = dict(unit.settings.context or {}), list[str]()
    for name, resolve in unit.loaded.agent.live_context.items():
        last = (await unit.read_state(LIVE_CONTEXT, key=name)).get(name)
        new = None
        if (reference := context.get(name)) is not None:
            try:
                value = await unit.call_hook(OWN, resolve, deepcopy(reference))
                new = {"reference": reference, "value": unit.masked(scrub(to_jsonable_python(value)))}
                if json_size(new) > limits.STATE_VALUE_BYTES:
                    raise ValueError(f"its value is over {limits.STATE_VALUE_BYTES:,} bytes")
            except StoreError:
                raise
            except Exception as error:
                unit.warn(f'The resolver of "{name}" failed. {unit.runtime.mask.error(error)}')
                stale.append(name)
                new = last if last and last["reference"] == reference else None
            context[name] = new["value"] if new else _UNKNOWN
        if new != last:
            unit.write_state(LIVE_CONTEXT, name, new)
    await unit.settle_state()
    return context, stale
