"""Answers a question with Claude, whose every tool call goes through Portvakt."""

import argparse
import asyncio
import sys
from pathlib import Path

from anthropic import AnthropicError, AsyncAnthropic
from anthropic.types import MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock

from portvakt import Client, PortvaktError, Server

POLICY = Path(__file__).with_name("policy.toml")
MOST_TURNS = 10


class NoAnswerError(Exception):
    pass


async def answer(question: str, model: str, claude: AsyncAnthropic, portvakt: Client) -> str:
    tools = [
        ToolParam(name=it["name"], description=it["description"], input_schema=it["inputSchema"])
        for it in await portvakt.list_tools()
    ]
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    for _ in range(MOST_TURNS):
        response = await claude.messages.create(
            model=model,
            max_tokens=16000,
            system=f"Answer in the user's language. {portvakt.instructions}",
            tools=tools,
            messages=messages,
        )
        if response.stop_reason == "end_turn":
            return "".join(block.text for block in response.content if block.type == "text")
        # A tool call that was cut short must not run.
        if response.stop_reason != "tool_use":
            raise NoAnswerError(f"The model stopped early: {response.stop_reason}.")
        results = [await run(it, portvakt) for it in response.content if it.type == "tool_use"]
        messages.append({"role": "assistant", "content": response.content})
        messages.append({"role": "user", "content": results})
    raise NoAnswerError(f"The model was still calling tools after {MOST_TURNS} turns.")


async def run(request: ToolUseBlock, portvakt: Client) -> ToolResultBlockParam:
    reply = await portvakt.call(request.name, request.input)
    print(f"{request.name!r}: {reply.outcome} (call {reply.call})", file=sys.stderr)
    return {
        "type": "tool_result",
        "tool_use_id": request.id,
        "content": reply.text,
        "is_error": reply.is_error,
    }


async def main(question: str, model: str) -> str:
    async with Server(POLICY) as server, AsyncAnthropic() as claude:
        if not (claude.api_key or claude.auth_token or claude.credentials):
            raise NoAnswerError("Set ANTHROPIC_API_KEY to your API key.")
        session = server.control.issue_session("assistant", ttl="15m")
        try:
            return await answer(question, model, claude, server.client(session))
        finally:
            server.control.revoke_session(session)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default="Hva blir været i Ålesund i morgen?")
    parser.add_argument("--model", default="claude-opus-5-5")
    options = parser.parse_args()
    try:
        print(asyncio.run(main(options.question, options.model)))
    except (AnthropicError, PortvaktError, NoAnswerError) as error:
        sys.exit(str(error))
