import asyncio

from vaiven.core.events import ToolStatus, WorkflowStatus


async def send_and_wait(chat, text="Hi", **fields):
    return await chat.reply(await chat.send(text, **fields))


async def collect_events(chat, text="Hi"):
    return [event async for event in chat.stream(await chat.send(text))]


def get_tool_results(model, request_index=-1):
    return [
        message["content"]
        for message in model.requests[request_index]["messages"]
        if message["role"] == "tool"
    ]


def get_system_prompt(model, request_index=-1):
    return model.requests[request_index]["messages"][0]["content"]


async def call_tool(chat, model, name, arguments=None, **fields):
    """Make the model call the tool `name` with `arguments`, and return the result that it gets."""
    model.enqueue_reply(calls=((name, arguments or {}),))
    await send_and_wait(chat, **fields)
    return get_tool_results(model)[-1]


def get_statuses(events):
    return [
        (event.label, event.state)
        for event in events
        if isinstance(event, ToolStatus | WorkflowStatus)
    ]


async def get_transcript(chat):
    return [(message.role, message.text) for message in (await chat.messages()).messages]


class FakePaymentTool:
    """A payment tool with a side effect, which blocks until `release` is set."""

    def __init__(self):
        self.charges, self.finished_count = [], 0
        self.started, self.release = asyncio.Event(), asyncio.Event()

    async def charge(self, order: str = "A1"):
        self.charges.append(order)
        self.started.set()
        await self.release.wait()
        self.finished_count += 1
        return f"receipt for {order}"
