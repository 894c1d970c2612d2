"""A fake Chat Completions server with scripted replies that can pause between tokens."""

import asyncio
from dataclasses import replace

from aiohttp import web

from tests.support.vendor_servers import chat_completions
from tests.support.vendor_servers.connect import KEY_VARIABLE
from tests.support.vendor_servers.server import FakeProviderServer, Reply


class ScriptedModel(FakeProviderServer):
    """In a reply's tokens, an `asyncio.Event` is awaited and a number is a delay in seconds.

    Replies come from `replies`, in order, and then from `respond(request)` if it is set.
    """

    def __init__(self):
        super().__init__(chat_completions)
        self.respond = None
        self.cancelled_count = 0
        self.extra_check = self._enqueue_generated_reply

    def build_toml(self, name, extra_toml=""):
        """Return the TOML of a `[models]` entry for this server."""
        return (
            f'[models.{name}]\nprovider = "openai-compatible"\nname = "m"\n'
            f'base_url = "{self.url}"\napi_key_env = "{KEY_VARIABLE}"\n{extra_toml}\n'
        )

    def enqueue_reply(self, *tokens, **reply_options):
        self.replies.append(Reply(tokens, **reply_options))

    def get_user_text(self, request_index=-1):
        """Return the text of the last user message in the request at `request_index`."""
        user_messages = [
            message
            for message in self.requests[request_index]["messages"]
            if message["role"] == "user"
        ]
        content = user_messages[-1]["content"]
        return (
            content
            if isinstance(content, str)
            else "\n".join(part.get("text", "") for part in content)
        )

    def _enqueue_generated_reply(self, body):
        if self.respond and not self.replies:
            self.replies.append(self.respond(body))

    async def _stream_reply(self, request, body, reply):
        if all(isinstance(token, str) for token in reply.tokens):
            return await super()._stream_reply(request, body, reply)
        text_tokens = tuple(token for token in reply.tokens if isinstance(token, str))
        frames = chat_completions.build_events(replace(reply, tokens=text_tokens), body)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            for _ in range(chat_completions.OPENING_EVENT_COUNT + bool(reply.thought)):
                await response.write(next(frames))
            for token in reply.tokens:
                if isinstance(token, str):
                    await response.write(next(frames))
                else:
                    await (
                        token.wait() if isinstance(token, asyncio.Event) else asyncio.sleep(token)
                    )
            await response.write(b"".join(frames))
        except asyncio.CancelledError, ConnectionError:
            self.cancelled_count += 1
            self.abandoned.set()
            raise
        return response
