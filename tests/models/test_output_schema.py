from wakeful.models.output_schema import output_format


def test_required_fields_get_back_the_order_that_temporal_sorted_away():
    text = {"type": "string"}
    inner = {"type": "object", "properties": {"answer": text, "note": text, "why": text}}
    rows = {"type": "array", "items": inner | {"required": ["why", "answer"]}}
    sent = output_format({"type": "object", "properties": {"rows": rows}})["schema"]
    assert list(sent["properties"]["rows"]["items"]["properties"]) == ["why", "answer", "note"]
