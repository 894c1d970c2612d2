"""The tool loop: model requests and tool calls alternate for up to `max_tool_rounds`."""

import asyncio
from itertools import count

from vaiven.agents.model_request import ModelRequest, request_model
from vaiven.agents.reply_writer import ReplyWriter
from vaiven.agents.tools.executor import call_tool


async def run_tool_loop(writer: ReplyWriter, model_request: ModelRequest) -> str:
    """Run rounds until the model calls no tool, and return the last round's text."""
    write = writer.write_text if model_request.is_user_facing else _discard_text
    attempt, rounds = writer.context, count()
    while True:
        round_number = next(rounds)
        may_call_tools = round_number < attempt.settings.max_tool_rounds
        response = await request_model(writer, model_request, write, may_call_tools)
        if not response.calls:
            return response.text
        if response.chunks:
            write("\n\n")
            round_key = (model_request.caller, attempt.number, round_number)
            attempt.history.current.round_texts[round_key] = response.text
        caller_arguments = (model_request.caller, model_request.parent_call)
        await asyncio.gather(
            *(
                call_tool(
                    writer,
                    response.tools.get(call.name),
                    call,
                    (round_number, index),
                    *caller_arguments,
                )
                for index, call in enumerate(response.calls)
            )
        )


def _discard_text(text: str) -> None:
    pass
