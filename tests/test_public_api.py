"""What a release offers, every later one offers too."""

import os
from pathlib import Path

from tests.support.surface import exports, surface
from wakeful.client import connect

SNAPSHOT = Path(__file__).with_name("public_api.txt")
DOCS = Path(__file__).parents[1] / "docs"


async def test_the_public_api_is_as_pinned(temporal):
    """After adding to it, run this with PIN_API=1. In the diff, a line may grow, but never shrink or go."""
    async with connect(temporal) as wakeful:
        lines = surface(wakeful)
    if os.environ.get("PIN_API"):
        SNAPSHOT.write_text("\n".join(lines) + "\n")
    assert lines == SNAPSHOT.read_text().splitlines()


def test_the_manual_names_every_export_and_setting():
    reference = (DOCS / "api.md").read_text()
    assert [name for _, name, _ in exports() if f"`{name}`" not in reference] == []
    manual = "".join(page.read_text() for page in DOCS.glob("*.md"))
    settings = [line for line in SNAPSHOT.read_text().splitlines() if line.startswith("WAKEFUL_")]
    assert [name for name in settings if name not in manual] == []
