"""An MCP server on stdio with the tools, prompts and resources that the conformance suite calls."""

import base64
import hmac
import io
import json
import os
import re
import wave
import zlib

import anyio
from mcp import MCPError
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from mcp_types import INVALID_PARAMS, MISSING_REQUIRED_CLIENT_CAPABILITY, SamplingMessage

BUS = InMemorySubscriptionBus()
KEY = os.urandom(16)
TOOLS = {}
PROMPTS = {}
ROOTS = {"method": "roots/list", "params": {}}


def one_pixel():
    def chunk(kind, data):
        return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = chunk(b"IHDR", (1).to_bytes(4) * 2 + bytes([8, 0, 0, 0, 0]))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(b"\0\0")) + chunk(b"IEND", b"")
    )


def silence():
    with wave.open(kept := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 80)
    return kept.getvalue()


IMAGE = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(one_pixel()).decode()}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": base64.b64encode(silence()).decode()}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Ferry times for March."},
    "test://static-binary": {"mimeType": "image/png", "blob": IMAGE["data"]},
    "test://watched-resource": {"mimeType": "text/plain", "text": "The pass is open."},
}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Hei."}}


def says(*blocks):
    return {"content": [text(it) if isinstance(it, str) else it for it in blocks]}


def offers(table, name, *arguments):
    def register(handler):
        table[f"test_{name}"] = (arguments, handler)
        return handler

    return register


def fixed(table, name, result):
    @offers(table, name)
    async def handler(context):
        return result


def form(**properties):
    return {"type": "object", "properties": properties}


def question(name, kind="string"):
    schema = form(**{name: {"type": kind}}) | {"required": [name]}
    return {"method": "elicitation/create", "params": {"message": name, "requestedSchema": schema}}


def sample(prompt):
    params = {"messages": [{"role": "user", "content": text(prompt)}], "maxTokens": 100}
    return {"method": "sampling/createMessage", "params": params}


def sealed(step):
    return f"{step}.{hmac.digest(KEY, str(step).encode(), 'sha256').hex()}"


def next_round(context, *rounds):
    """The input that is still wanted, or None once every round has been answered."""
    state, answers = context.params.get("requestState"), context.params.get("inputResponses") or {}
    steps = {None: 0} | {sealed(step): step for step in range(len(rounds))}
    if state not in steps:
        raise MCPError(INVALID_PARAMS, "The request state has been changed.")
    step = steps[state] + (rounds[steps[state]].keys() <= answers.keys())
    if step == len(rounds):
        return None
    wanted = {"inputRequests": rounds[step], "requestState": sealed(step)}
    return {"resultType": "input_required"} | wanted


def asks_by_retry(name, *rounds):
    @offers(TOOLS, name)
    async def handler(context):
        answers = json.dumps(context.params.get("inputResponses"))
        return next_round(context, *rounds) or says(f"state-ok: {answers}")


def asks_live(name, schema, *arguments):
    @offers(TOOLS, name, *arguments)
    async def handler(context, message="Fill this in."):
        answer = await context.session.elicit_form(message, schema, context.request_id)
        return says(f"{answer.action}: {json.dumps(answer.content)}")


fixed(TOOLS, "simple_text", says("Plain words."))
fixed(TOOLS, "image_content", says(IMAGE))
fixed(TOOLS, "audio_content", says(AUDIO))
fixed(TOOLS, "embedded_resource", says(embedded("test://embedded-resource")))
fixed(TOOLS, "multiple_content_types", says("Three kinds:", IMAGE, embedded("test://mixed")))
fixed(TOOLS, "error_handling", says("This one always fails.") | {"isError": True})

BY_RETRY = "input_required_result"
asks_by_retry(f"{BY_RETRY}_elicitation", {"user_name": question("name")})
asks_by_retry(f"{BY_RETRY}_sampling", {"capital_question": sample("Name a capital.")})
asks_by_retry(f"{BY_RETRY}_list_roots", {"client_roots": ROOTS})
asks_by_retry(f"{BY_RETRY}_request_state", {"confirm": question("ok", "boolean")})
asks_by_retry(f"{BY_RETRY}_tampered_state", {"confirm": question("ok", "boolean")})
asks_by_retry(f"{BY_RETRY}_multi_round", {"step1": question("name")}, {"step2": question("color")})
asks_by_retry(
    f"{BY_RETRY}_multiple_inputs",
    {"user_name": question("name"), "greeting": sample("Greet me."), "client_roots": ROOTS},
)
asks_by_retry("streaming_elicitation", {"user_name": question("name")})

CHOICES = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{number}", "title": f"Number {number}"} for number in (1, 2, 3)]
asks_live("elicitation", form(username={"type": "string"}, email={"type": "string"}), "message")
asks_live(
    "elicitation_sep1034_defaults",
    form(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
)
asks_live(
    "elicitation_sep1330_enums",
    form(
        untitledSingle={"type": "string", "enum": CHOICES},
        titledSingle={"type": "string", "oneOf": TITLED},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": CHOICES},
        untitledMulti={"type": "array", "items": {"type": "string", "enum": CHOICES}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
)


@offers(TOOLS, f"{BY_RETRY}_capabilities")
async def only_what_the_client_can(context):
    wishes = {"sampling": sample("Greet me."), "elicitation": question("name")}
    able = context.session.client_capabilities
    wanted = {name: it for name, it in wishes.items() if getattr(able, name) is not None}
    return next_round(context, wanted) or says("Thank you.")


@offers(TOOLS, "mirrored_header", "region")
async def has_a_header(context, region=""):
    return says(f"Region {region}.")


@offers(TOOLS, "missing_capability")
async def needs_sampling(context):
    if context.session.client_capabilities.sampling is None:
        needed = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(MISSING_REQUIRED_CLIENT_CAPABILITY, "This needs sampling.", needed)
    return says("Sampling is there.")


@offers(TOOLS, "sampling", "prompt")
async def samples_live(context, prompt):
    asked = [SamplingMessage(role="user", content=text(prompt))]
    answer = await context.session.create_message(
        asked, max_tokens=100, related_request_id=context.request_id
    )
    return says(f"The model said: {answer.content.text}")


@offers(TOOLS, "tool_with_logging")
@offers(TOOLS, "logging_tool")
async def logs(context):
    for stage in ("begun", "halfway", "finished"):
        await context.session.send_log_message("info", stage, related_request_id=context.request_id)
        await anyio.sleep(0.05)
    return says("Logged.")


@offers(TOOLS, "tool_with_progress")
async def progresses(context):
    for done in (0, 50, 100):
        await context.session.report_progress(done, 100)
        await anyio.sleep(0.05)
    return says("Finished.")


@offers(TOOLS, "trigger_tool_change")
async def adds_a_tool(context):
    fixed(TOOLS, f"added_{len(TOOLS)}", says("New."))
    await BUS.publish(ToolsListChanged())
    return says("Added.")


@offers(TOOLS, "trigger_prompt_change")
async def adds_a_prompt(context):
    fixed(PROMPTS, f"added_{len(PROMPTS)}", prompt(text("New.")))
    await BUS.publish(PromptsListChanged())
    return says("Added.")


def prompt(*blocks):
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


fixed(PROMPTS, "simple_prompt", prompt(text("Say hello.")))
fixed(PROMPTS, "prompt_with_image", prompt(IMAGE, text("Describe it.")))


@offers(PROMPTS, "prompt_with_arguments", "arg1", "arg2")
async def with_arguments(context, arg1, arg2):
    return prompt(text(f"Compare {arg1} with {arg2}."))


@offers(PROMPTS, "prompt_with_embedded_resource", "resourceUri")
async def with_a_resource(context, resourceUri):
    return prompt(embedded(resourceUri), text("Sum it up."))


@offers(PROMPTS, f"{BY_RETRY}_prompt")
async def with_a_question(context):
    return next_round(context, {"user_context": question("context")}) or prompt(text("Go on."))


def calling(table):
    async def handler(context, params):
        if params.name not in table:
            raise MCPError(INVALID_PARAMS, "There is none of that name.")
        result = await table[params.name][1](context, **(params.arguments or {}))
        return {"resultType": "complete"} | result

    return handler


def listed(name):
    return {"name": name, "description": name.replace("_", " ")}


def cacheable(**result):
    return result | {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}


def argument(name):
    return {"type": "string"} | ({"x-mcp-header": "Region"} if name == "region" else {})


async def list_tools(context, params):
    return cacheable(
        tools=[
            listed(name) | {"inputSchema": form(**{it: argument(it) for it in arguments})}
            for name, (arguments, _) in TOOLS.items()
        ]
    )


async def list_prompts(context, params):
    return cacheable(
        prompts=[
            listed(name) | {"arguments": [{"name": it, "required": True} for it in arguments]}
            for name, (arguments, _) in PROMPTS.items()
        ]
    )


async def list_resources(context, params):
    return cacheable(resources=[listed(uri[7:]) | {"uri": uri} for uri in RESOURCES])


async def list_templates(context, params):
    template = listed("by_id") | {"uriTemplate": "test://template/{id}/data"}
    return cacheable(resourceTemplates=[template])


async def read_resource(context, params):
    uri = str(params.uri)
    if found := re.fullmatch(r"test://template/(\w+)/data", uri):
        content = {"mimeType": "application/json", "text": json.dumps({"id": found[1]})}
    elif (content := RESOURCES.get(uri)) is None:
        raise MCPError(INVALID_PARAMS, "There is no such resource.", {"uri": uri})
    return cacheable(contents=[{"uri": uri} | content])


async def complete(context, params):
    return {"resultType": "complete", "completion": {"values": [f"{params.argument.value}k"]}}


async def agree(context, params):
    return {}


async def main():
    server = Server(
        "fixture",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=calling(TOOLS),
        on_list_prompts=list_prompts,
        on_get_prompt=calling(PROMPTS),
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=agree,
        on_unsubscribe_resource=agree,
        on_set_logging_level=agree,
        on_completion=complete,
        on_subscriptions_listen=ListenHandler(BUS),
    )
    options = server.create_initialization_options(NotificationOptions(True, True, True))
    async with stdio_server() as streams:
        await server.run(*streams, options)


if __name__ == "__main__":
    anyio.run(main)
