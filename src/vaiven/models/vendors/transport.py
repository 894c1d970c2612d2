"""An httpx transport that sends the vendor SDKs' requests through `ConnectionPool`.

So all providers share timeouts, cancellation and error mapping, and nothing that an SDK read from
the environment, such as an organisation or custom headers, is sent.
"""

import itertools
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx2

from vaiven.core.errors import ServiceError
from vaiven.models.connection import ConnectionPool
from vaiven.models.errors import ProviderError
from vaiven.models.vendors.text_fast_path import SseReader

_EXCHANGE_ID_HEADER = "x-vaiven-exchange"
_FORWARDED_HEADERS = ("content-type", "accept", "anthropic-version", "anthropic-beta")


@dataclass(slots=True)
class Exchange:
    """The transport-level streams and error of one SDK request."""

    headers: dict[str, str]
    """Passed to the SDK to correlate its request with this exchange."""
    streams: list[SseReader] = field(default_factory=list)
    error: ServiceError | ProviderError | None = None


class VendorTransport(httpx2.AsyncBaseTransport):
    def __init__(
        self, connections: ConnectionPool, vendor: str, headers: Mapping[str, str]
    ) -> None:
        self._vendor = vendor
        self._connections = connections
        self._headers = headers
        self._exchange_ids = itertools.count()
        self._open_exchanges: dict[str, Exchange] = {}

    @contextmanager
    def open_exchange(self) -> Iterator[Exchange]:
        exchange_id = str(next(self._exchange_ids))
        exchange = self._open_exchanges[exchange_id] = Exchange({_EXCHANGE_ID_HEADER: exchange_id})
        try:
            yield exchange
        finally:
            # An SDK's abandoned generators would close these only when they are collected.
            for events in self._open_exchanges.pop(exchange_id).streams:
                events.body.close()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        open_exchange = self._open_exchanges[request.headers[_EXCHANGE_ID_HEADER]]
        if open_exchange.error:  # Google's SDK would try to resume by itself.
            raise httpx2.NetworkError("not retried")
        headers = {
            name: request.headers[name] for name in _FORWARDED_HEADERS if name in request.headers
        }
        try:
            body = await self._connections.post(
                str(request.url), await request.aread(), {**self._headers, **headers}
            )
        except (ServiceError, ProviderError) as error:
            open_exchange.error = error
            raise httpx2.NetworkError("see the exchange") from None
        events = SseReader(body, self._vendor)
        open_exchange.streams.append(events)
        content_type = {"content-type": body.response.content_type}
        return httpx2.Response(
            200, headers=content_type, stream=_SseByteStream(events, open_exchange)
        )


class _SseByteStream(httpx2.AsyncByteStream):
    def __init__(self, events: SseReader, exchange: Exchange) -> None:
        self._events, self._exchange = events, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while event := await self._events.read_event():
                yield event
        except ServiceError as error:
            self._exchange.error = error
            raise httpx2.ReadError("see the exchange") from None
