import json

from wakeful.models.messages import Messages


def said(text):
    return {"role": "user", "content": [{"type": "text", "text": text}]}


def test_messages_that_grow_shrink_or_change_at_the_end_are_encoded_as_they_now_are():
    a, b, c, d = map(said, "abcé")
    first = Messages([a, b, c])
    first.json()
    for later in ([a, b, c, d], [a, b, d], [a, d, c.copy()], [a], []):
        assert json.loads(Messages(later, first).json()) == later
    assert json.loads(first.json()) == [a, b, c]
