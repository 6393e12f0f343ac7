"""JSON Schema and AsyncAPI for the public topics, generated from the types that read and write them."""

from importlib.metadata import version
from typing import Any

import msgspec

from attemptlog_events.cloud_events import CONTENT_TYPE, HAPPENINGS, TYPE_PREFIX, CloudEvent
from attemptlog_events.decoding import COMMAND_ADAPTER
from attemptlog_events.records import ChainRecord

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_COMPONENT = "#/components/schemas/"


def command_schema(references: str = "#/$defs/") -> dict[str, Any]:
    schema = COMMAND_ADAPTER.json_schema(ref_template=references + "{model}")
    del schema["discriminator"]
    for definition in schema["$defs"].values():
        if "type" in definition["properties"]:
            definition["required"] = ["type", *definition["required"]]
    return {"$schema": _DIALECT, "title": "attemptlog command", **schema}


def decision_schema(references: str = "#/$defs/") -> dict[str, Any]:
    (schema,), definitions = msgspec.json.schema_components([ChainRecord], ref_template=references + "{name}")
    return {"$schema": _DIALECT, "title": "attemptlog decisions record", "anyOf": schema["anyOf"], "$defs": definitions}


def event_schema(references: str = "#/$defs/") -> dict[str, Any]:
    (schema,), definitions = msgspec.json.schema_components([CloudEvent], ref_template=references + "{name}")
    definitions["CloudEvent"]["properties"]["type"]["enum"] = [TYPE_PREFIX + name for name in HAPPENINGS]
    return {"$schema": _DIALECT, "title": "attemptlog event", **schema, "$defs": definitions}


def openapi_components() -> dict[str, Any]:
    commands, records = command_schema(_COMPONENT), decision_schema(_COMPONENT)
    return {
        **records["$defs"],
        **commands["$defs"],
        "Command": {"oneOf": commands["oneOf"]},
        "DecisionsRecord": {"anyOf": records["anyOf"]},
    }


def asyncapi() -> dict[str, Any]:
    commands = "One command as JSON. The key is dag_id/run_id/task_id/map_index, placed by murmur2."
    decisions = "One record per command, in the command's partition. A record counts only if it extends the chain."
    events = "Written by the notifier, for any consumer group. Keyed by task, in order for each task, at least once."
    return {
        "asyncapi": "3.0.0",
        "info": {"title": "attemptlog", "version": version("attemptlog"), "license": {"name": "Apache-2.0"}},
        "defaultContentType": "application/json",
        "channels": {
            "commands": _channel("commands", commands, "Command"),
            "decisions": _channel("decisions", decisions, "DecisionsRecord"),
            "events": _channel("events", events, "CloudEvent", contentType=CONTENT_TYPE),
        },
        "operations": {
            "decide": {"action": "receive", "channel": {"$ref": "#/channels/commands"}},
            "record": {"action": "send", "channel": {"$ref": "#/channels/decisions"}},
            "notify": {"action": "send", "channel": {"$ref": "#/channels/events"}},
        },
        "components": {"schemas": _without_discriminators(event_schema(_COMPONENT)["$defs"] | openapi_components())},
    }


def _channel(stream: str, description: str, payload: str, **more: str) -> dict[str, Any]:
    message = {"payload": {"$ref": _COMPONENT + payload}, "bindings": {"kafka": {"key": {"type": "string"}}}}
    return {"address": f"attemptlog.{stream}", "description": description, "messages": {payload: message | more}}


def _without_discriminators(schema: Any) -> Any:
    """AsyncAPI gives the keyword another shape than OpenAPI does, and the tags are constants anyway."""
    if isinstance(schema, dict):
        return {key: _without_discriminators(value) for key, value in schema.items() if key != "discriminator"}
    return [_without_discriminators(item) for item in schema] if isinstance(schema, list) else schema
