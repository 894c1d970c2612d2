"""The cluster bus: servers exchange items through one Redis or Valkey stream.

Items are batched and retained for a minute, so that a starting server can join running replies.
While Redis is unavailable they are dropped, and subscribers resynchronize from the database.
"""

import asyncio
import logging
import time
from typing import Any

import msgspec
from redis.asyncio import Redis
from redis.exceptions import RedisError

from vaiven.core.settings.server import StorageSettings
from vaiven.environment import read_secret
from vaiven.store.bus import Bus, BusItem

logger = logging.getLogger(__name__)

_RETENTION_SECONDS = 60
_MAX_UNSENT_ITEMS = 20_000
_RECONNECT_SECONDS = 0.5


class RedisBus(Bus):
    def __init__(self, settings: StorageSettings, cluster_id: str, node: str) -> None:
        super().__init__()
        password = (
            read_secret(settings.events_password_env) if settings.events_password_env else None
        )
        self._redis = Redis.from_url(
            str(settings.events), password=password, socket_timeout=5, protocol=2
        )
        self._stream = f"vaiven:{cluster_id}"
        self._node = node.encode()
        self._unsent: list[tuple[str, BusItem]] = []
        self._has_unsent = asyncio.Event()
        self._decode = msgspec.msgpack.Decoder(list[tuple[str, BusItem]]).decode
        self._connected = True

    def publish(self, conversation_id: str, item: BusItem) -> None:
        self.deliver_locally(conversation_id, item)
        if len(self._unsent) < _MAX_UNSENT_ITEMS:
            self._unsent.append((conversation_id, item))
            self._has_unsent.set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as task_group:
                task_group.create_task(self._send_batches())
                task_group.create_task(self._receive_batches())
        finally:
            await self._redis.aclose()

    async def _send_batches(self) -> None:
        while await self._has_unsent.wait():
            batch, self._unsent = self._unsent, []
            self._has_unsent.clear()
            min_entry_id = int((time.time() - _RETENTION_SECONDS) * 1000)
            try:
                async with self._redis.pipeline(transaction=False) as pipeline:
                    pipeline.xadd(
                        self._stream,
                        {self._node: msgspec.msgpack.encode(batch)},
                        minid=min_entry_id,
                    )
                    pipeline.expire(self._stream, _RETENTION_SECONDS)
                    await pipeline.execute()
            except (RedisError, OSError) as error:
                await self._wait_after_error(error)

    async def _receive_batches(self) -> None:
        last_entry_id = b"0"
        while True:
            try:
                response: Any = await self._redis.xread(
                    {self._stream: last_entry_id}, count=500, block=2000
                )
            except (RedisError, OSError) as error:
                await self._wait_after_error(error)
                continue
            self._connected = True
            for entry_id, fields in response[0][1] if response else ():
                last_entry_id = entry_id
                if self._node not in fields:
                    self._deliver_batch(*fields.values())

    def _deliver_batch(self, batch: bytes) -> None:
        try:
            items = self._decode(batch)
        except msgspec.DecodeError:
            return  # From another version, during an upgrade. It is also in the database.
        for conversation_id, item in items:
            self.deliver_locally(conversation_id, item)

    async def _wait_after_error(self, error: Exception) -> None:
        if self._connected:
            logger.warning(
                "Redis is unavailable; other servers' replies will not stream: %s", error
            )
        self._connected = False
        await asyncio.sleep(_RECONNECT_SECONDS)
