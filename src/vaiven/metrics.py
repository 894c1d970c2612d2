"""Prometheus metrics of this process, in a registry separate from a host application's."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from vaiven.core.events import Event, MessageAccepted, ReplyEnding, ReplyFailed

REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)

_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


def _create_counter(name: str, description: str, *labels: str) -> Counter:
    return Counter(f"vaiven_{name}", description, labels, registry=REGISTRY)


def _create_histogram(name: str, description: str, *labels: str) -> Histogram:
    return Histogram(
        f"vaiven_{name}_seconds", description, labels, registry=REGISTRY, buckets=_LATENCY_BUCKETS
    )


MESSAGES = _create_counter("messages", "Messages accepted.", "agent")
MERGES = _create_counter("merges", "Messages that joined an open turn.", "agent")
REPLIES = _create_counter(
    "replies", "Replies ended. All but `superseded` end a turn.", "agent", "outcome"
)
FAILURES = _create_counter("failures", "Failed replies, by cause.", "agent", "code")
REFUSALS = _create_counter("refusals", "HTTP requests refused, by cause.", "code")
FIRST_TOKEN_LATENCY = _create_histogram(
    "first_token", "From a turn's last message to its first text.", "agent"
)
FIRST_AUDIO_LATENCY = _create_histogram(
    "first_audio", "From a reply's first text to its first speech."
)
EXTRACTION_DURATION = _create_histogram(
    "reading", "Reading one file or recording, with its wait.", "format", "outcome"
)
IN_PROGRESS = Gauge(
    "vaiven_in_progress", "Work on this server, by kind.", ["kind"], registry=REGISTRY
)


def count_events(agent: str, events: Iterable[Event], previous_turn_count: int) -> None:
    for event in events:
        if isinstance(event, MessageAccepted):
            MESSAGES.labels(agent).inc()
            if event.turn == previous_turn_count:
                MERGES.labels(agent).inc()
        elif isinstance(event, ReplyEnding):
            REPLIES.labels(agent, event.type.removeprefix("reply.")).inc()
            if isinstance(event, ReplyFailed):
                FAILURES.labels(agent, event.code).inc()
