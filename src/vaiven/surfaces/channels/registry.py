"""Every messaging app, and the tasks that run one for an agent."""

import asyncio
from typing import Any

from vaiven.engine.engine import Engine
from vaiven.surfaces.channels.adapter import Channel, ChannelAdapter
from vaiven.surfaces.channels.inbound import InboxProcessor
from vaiven.surfaces.channels.outbound import ReplySender
from vaiven.surfaces.channels.telegram.routes import TELEGRAM
from vaiven.surfaces.channels.whatsapp.routes import WHATSAPP

ADAPTERS: tuple[ChannelAdapter[Any], ...] = (TELEGRAM, WHATSAPP)


async def run_adapter(adapter: ChannelAdapter[Any], engine: Engine) -> None:
    async def run_channel(agent: str, settings: Any) -> None:
        name = f"{agent}/{adapter.kind}"
        inbox, outbox = engine.get_inbox(name), engine.get_outbox(name)
        async with await adapter.create_client(settings) as client:
            channel = Channel(engine, agent, adapter, client, inbox, outbox)
            sender = ReplySender(channel)
            try:
                async with asyncio.TaskGroup() as group:
                    group.create_task(
                        client.receive_updates(inbox, engine.settings.server.public_url)
                    )
                    group.create_task(
                        inbox.process_messages(InboxProcessor(channel, sender).handle_message)
                    )
                    group.create_task(outbox.dispatch_messages(sender))
            except ExceptionGroup as error_group:
                raise error_group.exceptions[0] from None

    await engine.supervise_channels(adapter.kind, run_channel)
