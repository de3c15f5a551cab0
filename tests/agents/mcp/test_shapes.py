import pytest

from wakeful.agents.mcp import McpServer
from wakeful.agents.mcp.content import blocks_of
from wakeful.agents.mcp.names import by_name, tool_name
from wakeful.agents.mcp.offers import offers_of
from wakeful.protocol.content import text_of

TEXT = {"type": "string"}


def offer(schema):
    return offers_of([{"name": "t", "inputSchema": schema}])[0]


@pytest.mark.parametrize(
    ("given", "properties", "required"),
    [
        ({}, {}, None),
        ({"properties": None, "required": None}, {}, None),
        ({"allOf": [{"properties": {"a": TEXT}}, {"required": ["a"]}]}, {"a": TEXT}, ["a"]),
        ({"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"a": TEXT}}}}, {"a": TEXT}, None),
        ({"anyOf": [{"$ref": "#"}, {"properties": {"a": TEXT}}]}, {"a": TEXT}, None),
        ({"properties": {"a": {"$ref": "#/absent"}, "b": {"$ref": "b.json"}}}, {"a": {}, "b": {}}, None),
        ({"properties": {"a": {**TEXT, "required": True}, "b": "string"}}, {"a": TEXT, "b": {}}, None),
        ({"properties": {"a": {"items": [{"type": "text"}]}}}, {"a": {"prefixItems": [{}]}}, None),
        ({"properties": {"a": {**TEXT, "pattern": r"\p{L}"}}}, {"a": TEXT}, None),
    ],
)
def test_an_odd_schema_becomes_one_that_the_api_takes(given, properties, required):
    schema = offer(given).form.schema
    assert (schema["type"], schema["properties"], schema.get("required")) == ("object", properties, required)


def test_a_union_keeps_its_choices_and_requires_what_they_share():
    by_id = {"properties": {"by": {"const": "id"}, "id": TEXT}, "required": ["by", "id"]}
    by_tag = {"properties": {"by": {"const": "tag"}, "tag": TEXT}, "required": ["by", "tag"]}
    union = offer({"oneOf": [by_id, by_tag]})
    assert union.form.schema["required"] == ["by"]
    assert union.form.schema["properties"]["by"] == {"anyOf": [{"const": "id"}, {"const": "tag"}]}
    assert "(by, id) or (by, tag)" in union.description


def test_a_schema_that_is_too_large_is_refused():
    assert "larger than" in offer({"description": "x" * 200_000}).form


def test_names_do_not_clash_across_servers():
    pairs = [("a", "b__c"), ("a__b", "c"), ("a_", "b"), ("a", "_b"), ("a b", "c"), ("a_b", "c")]
    assert len({tool_name(server, tool, ()) for server, tool in pairs}) == len(pairs)


def test_a_new_key_renames_nothing_and_a_repeated_name_is_a_warning():
    def names(key):
        return list(by_name([McpServer(f"https://x.example/{path}?key={key}") for path in "ab"], pytest.fail))

    assert names("old") == names("new")
    warnings = []
    assert len(by_name([McpServer(name="s", command=command) for command in "ab"], warnings.append)) == 1
    assert 'named "s"' in warnings[0]


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"structuredContent": {"n": 1}}, '{"n": 1}'),
        ({"content": [{"type": "text", "text": "Found"}], "structuredContent": {"n": 1}}, 'Found{"n": 1}'),
        ({"content": [{"type": "text", "text": '{"n":1}'}], "structuredContent": {"n": 1}}, '{"n":1}'),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "body"}}]}, "body"),
        ({"content": [{"type": "resource_link", "name": "Log", "uri": "a:b"}]}, "Resource: Log a:b"),
        (
            {"content": [{"type": "audio", "data": "AA==", "mimeType": "audio/wav"}]},
            "[audio (audio/wav) is left out: you cannot read it]",
        ),
    ],
)
def test_every_kind_of_result_reaches_the_model_once(result, text):
    assert text_of(blocks_of(result)) == text
