"""A fake model server that streams fixed tokens at a set rate, in three protocols.

A prompt may contain `pace=TOKENS,MILLISECONDS`, `stamped` to make each token its send time, or
`prose` for five sentences.
"""

import argparse
import asyncio
import re
import time
from functools import cache

import uvloop
from aiohttp import web

from tests.support.vendor_servers import anthropic_messages, chat_completions, google_gemini

PROSE = (
    "Your chain is worn, so it should be replaced before the next long ride. A new one costs "
    "about eighteen euros, and we have several in stock. Fitting it takes twenty minutes if the "
    "cassette is still in good shape. You can bring the bicycle in on any weekday morning. We "
    "will check the brakes and the gears at the same time."
)
# Approximates a tokenizer's output.
PROSE_TOKENS = tuple(re.findall(r" ?\w{1,6}|[,.]", PROSE))


@cache
def _build_frames(protocol, tokens):
    frames = list(protocol.build_text_events(tokens))
    end = protocol.OPENING_EVENT_COUNT + len(tokens)
    return (
        b"".join(frames[: protocol.OPENING_EVENT_COUNT]),
        frames[protocol.OPENING_EVENT_COUNT : end],
        b"".join(frames[end:]),
    )


def _create_stream_handler(protocol):
    async def stream_reply(request):
        body = await request.text()
        token_count, interval_ms = map(
            int, (re.findall(r"pace=(\d+),(\d+)", body) or [(100, 20)])[-1]
        )
        tokens = PROSE_TOKENS if "prose" in body else ("word ",) * token_count
        head, token_frames, tail = _build_frames(protocol, tokens)
        has_timestamps = "stamped" in body
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        start_time = time.monotonic()
        for index, frame in enumerate(token_frames):
            if index and interval_ms:
                await asyncio.sleep(start_time + index * interval_ms / 1000 - time.monotonic())
            if has_timestamps:
                frame = frame.replace(b"word ", b"@%.4f " % time.monotonic())
            await response.write(frame if index else head + frame)
        await response.write_eof(tail)
        return response

    return stream_reply


async def _create_embeddings(request):
    texts = (await request.json())["input"]
    vectors = [[(hash(text) >> bit & 7) + 1 for bit in range(32)] for text in texts]
    return web.json_response(
        {"data": [{"index": n, "embedding": v} for n, v in enumerate(vectors)]}
    )


async def _list_models(request):
    return web.json_response({"object": "list", "data": [{"id": "chat", "object": "model"}]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--host")
    parser.add_argument("--port", type=int)
    app = web.Application(client_max_size=2**26)
    for protocol_module in (chat_completions, anthropic_messages, google_gemini):
        app.router.add_post(protocol_module.PATH, _create_stream_handler(protocol_module))
    app.router.add_post("/v1/embeddings", _create_embeddings)
    app.router.add_get("/v1/models", _list_models)
    app.router.add_get("/health", _list_models)
    options = vars(parser.parse_args())
    web.run_app(
        app,
        loop=uvloop.new_event_loop(),
        backlog=4096,
        access_log=None,
        handler_cancellation=True,
        **options,
    )
