"""Fake provider APIs on loopback, which reject the requests that each provider's docs forbid.

Each module has `build_text_events(tokens)`, the server-sent events of a text reply:
`OPENING_EVENT_COUNT` opening events, one event for each token, then the closing events. Importing a
module loads no SDK.
"""
