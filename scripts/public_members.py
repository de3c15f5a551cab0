"""Keeps out of the reference the methods and constructors that tests/public_api.txt does not promise."""

import re
from pathlib import Path

import griffe

PROMISED = (Path(__file__).parents[1] / "tests/public_api.txt").read_text()


class PublicMembers(griffe.Extension):
    def on_class(self, *, cls, **_):
        if not re.search(rf"^\w+\.{cls.name}\b", PROMISED, re.MULTILINE):
            return
        for name, member in list(cls.members.items()):
            listed = rf"\.{cls.name}\(" if name == "__init__" else rf"\.{cls.name}\.{name}\b"
            is_code = not member.is_alias and (member.is_function or "property" in member.labels)
            if is_code and not re.search(listed, PROMISED):
                cls.del_member(name)
