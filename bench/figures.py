"""Taking figures so that noise hits both sides of a ratio alike, and printing them."""

import asyncio
import math
import time

from .rig import timed

CHATS_AT_ONCE = 20


async def alternate(turns, count):
    """The seconds of `count` turns of each side, one at a time. Sides take it in turns to go first."""
    seconds = [[] for _ in turns]
    for number in range(count):
        for offset in range(len(turns)):
            side = (number + offset) % len(turns)
            seconds[side].append(await timed(turns[side]))
    return seconds


async def warm_up(*sides):
    for side in sides:
        _, turn = await side.chat()
        for _ in range(5):
            await turn()


async def rates(sides, turns, rounds):
    """Each side's turns a second, with many chats at once, in each round. A round has new chats."""

    async def talk(turn):
        for _ in range(turns):
            await turn()

    found = [[] for _ in sides]
    for _ in range(rounds):
        for side, its_rates in zip(sides, found, strict=True):
            chats = [(await side.chat())[1] for _ in range(CHATS_AT_ONCE)]
            await asyncio.gather(*(turn() for turn in chats))
            began = time.monotonic()
            await asyncio.gather(*map(talk, chats))
            its_rates.append(CHATS_AT_ONCE * turns / (time.monotonic() - began))
    return found


def percentile(values, percent):
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def show(name, value, unit="", *, at_most=None, at_least=None):
    target = ""
    if at_most is not None:
        target = f"target: at most {at_most:,}, {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        target = f"target: at least {at_least:,}, {'met' if value >= at_least else 'MISSED'}"
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"  {name:<62}{number:>11} {unit:<7}{target}".rstrip())
