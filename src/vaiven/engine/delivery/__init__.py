"""The inbox and outbox of webhooks and messaging apps: in order, and across restarts."""
