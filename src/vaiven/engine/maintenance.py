"""Background maintenance: recovers a dead server's turns and deletes expired data."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from vaiven.attachments.processor import EXTRACTION_TIMEOUT_SECONDS
from vaiven.core import turns
from vaiven.core.errors import Refused, StorageUnavailable
from vaiven.engine.services import Services
from vaiven.store import conversations, files, leases, quotas
from vaiven.store.bus import TransactionCommitted
from vaiven.store.reply_lifecycle import apply_turn_event
from vaiven.store.store import Store
from vaiven.store.transaction import ConversationTransaction

logger = logging.getLogger(__name__)

LEASE_SECONDS = 5
UNSENT_UPLOAD_TTL_SECONDS = 24 * 3600
_HEARTBEAT_SECONDS = 1
_SWEEP_INTERVAL_SECONDS = 600
_SWEEP_BATCH_SIZE = 200


async def recover_conversations(store: Store) -> None:
    """Take over the conversations of servers whose lease has expired."""

    def claim_conversation(dead_node: str, transaction: ConversationTransaction) -> None:
        if transaction.record.node == dead_node:
            transaction.record.node = store.node
            apply_turn_event(transaction, turns.CrashDetected())

    orphans = await store.database.read(
        leases.list_orphaned_conversations, store.node, store.clock()
    )
    for conversation_id, dead_node in orphans:
        with suppress(Refused):  # Already deleted, or retried at the next heartbeat.
            await store.run_transaction(conversation_id, partial(claim_conversation, dead_node))
    if orphans:
        logger.info("Recovered %d conversations from a server that stopped", len(orphans))


async def renew_lease(store: Store) -> None:
    await store.database.write(
        leases.acquire_lease, store.node, store.node, store.clock(), LEASE_SECONDS
    )


async def run_heartbeat_loop(services: Services) -> None:
    """In a cluster, renew this server's lease and recover the work of expired ones."""
    store = services.store
    healthy_since = last_heartbeat_at = store.clock()
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        with suppress(StorageUnavailable):
            await renew_lease(store)
            now = store.clock()
            if now - last_heartbeat_at > LEASE_SECONDS / 2:
                healthy_since = now
            last_heartbeat_at = now
            # A database outage expires every lease, so let the other servers renew first.
            if now - healthy_since > LEASE_SECONDS / 2 and not services.draining:
                await recover_conversations(store)


async def poll_commits(store: Store) -> None:
    """In a cluster, poll for commits whose notification the bus may have lost."""
    since = store.clock()
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        with suppress(StorageUnavailable):
            now = store.clock()
            # The margin covers slow commits and clock skew.
            updated_rows = await store.database.read(
                conversations.list_updated_since, since - LEASE_SECONDS
            )
            for conversation_id, version, last_event, node in updated_rows:
                store.bus.deliver_locally(
                    conversation_id, TransactionCommitted(version, last_event, node, [])
                )
            since = now


async def delete_expired_data(services: Services) -> None:
    store, database = services.store, services.store.database
    now = store.clock()
    # Also truncates a WAL kept by a reader.
    await database.run_deletion(quotas.delete_expired_counters, now)
    for conversation_id in await database.read(conversations.list_pending_deletions):
        await store.delete_blobs(conversation_id)
    await store.blobs.evict_cache(EXTRACTION_TIMEOUT_SECONDS)
    while unsent_files := await database.read(
        files.list_unsent_files, now - UNSENT_UPLOAD_TTL_SECONDS, _SWEEP_BATCH_SIZE
    ):
        for file in unsent_files:
            await services.discard_upload(file)
    if retention_days := services.registry.settings.storage.retention_days:
        cutoff = now - retention_days * 86400
        while expired_ids := await database.read(
            conversations.list_inactive_since, cutoff, _SWEEP_BATCH_SIZE
        ):
            for conversation_id in expired_ids:
                await store.delete_conversation(conversation_id)


async def run_sweep_loop(services: Services) -> None:
    while True:
        try:
            await delete_expired_data(services)
        except (Refused, OSError) as error:
            logger.warning("The sweep of expired data will be retried: %s", error)
        await asyncio.sleep(_SWEEP_INTERVAL_SECONDS)
