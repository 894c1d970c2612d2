"""A checkpointed LangGraph agent that is restartable and charges a card at most once."""

import asyncio
import json
import os

from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.runtime import Runtime
from openai import AsyncOpenAI

from vaiven import ToolError, Turn

client = AsyncOpenAI(base_url=os.environ["MODEL_URL"], api_key=os.environ.get("MODEL_KEY", "none"))


async def charge(order: str) -> str:
    """Charge the customer's card for an order."""
    await asyncio.sleep(2)  # Your payment provider goes here.
    return f"Order {order} is paid."


async def call_model(state: MessagesState, runtime: Runtime[Turn]):
    turn = runtime.context
    instructions = turn.instructions
    if turn.done:
        instructions += f"\nYou have already done this for the last message: {turn.done}"
    async with client.chat.completions.stream(
        model=os.environ["MODEL_NAME"],
        messages=convert_to_openai_messages([("system", instructions), *state["messages"]]),
        tools=[convert_to_openai_tool(charge)],
    ) as stream:
        async for event in stream:
            if event.type == "content.delta":
                turn.write(event.delta)
        reply = (await stream.get_final_completion()).choices[0].message
    calls = [
        {"id": call.id, "name": call.function.name, "args": json.loads(call.function.arguments)}
        for call in reply.tool_calls or ()
    ]
    return {"messages": [AIMessage(reply.content or "", tool_calls=calls)]}


async def run_tools(state: MessagesState, runtime: Runtime[Turn]):
    turn, results = runtime.context, []
    for call in state["messages"][-1].tool_calls:
        order = call["args"]["order"]
        try:
            async with turn.status("Taking the payment"):
                result = await turn.once(f"charge {order}", charge, order)
        except ToolError as error:
            result = f"Error: {error}"
        results.append(ToolMessage(result, tool_call_id=call["id"]))
    return {"messages": results}


builder = StateGraph(MessagesState, context_schema=Turn)
builder.add_node("think", call_model).add_node("tools", run_tools)
builder.add_edge(START, "think").add_edge("tools", "think")
builder.add_conditional_edges("think", tools_condition)
graph = builder.compile(checkpointer=InMemorySaver())


async def answer(turn: Turn) -> None:
    config = {"configurable": {"thread_id": turn.conversation}}
    saved_messages = (await graph.aget_state(config)).values.get("messages", [])
    # Reusing `turn.id` replaces an earlier attempt's message. Remove the messages after it.
    message_ids = [message.id for message in saved_messages]
    retained_messages = (
        saved_messages[: message_ids.index(turn.id) + 1]
        if turn.id in message_ids
        else saved_messages
    )
    changes = [RemoveMessage(message.id) for message in saved_messages[len(retained_messages) :]]
    # A stopped turn may have left tool calls without results, which providers reject.
    for call in getattr(retained_messages[-1], "tool_calls", ()) if retained_messages else ():
        changes.append(ToolMessage("Stopped. It may have taken effect.", tool_call_id=call["id"]))
    changes.append(HumanMessage(turn.text, id=turn.id))
    await graph.ainvoke({"messages": changes}, config, context=turn, durability="sync")
