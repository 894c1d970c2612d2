"""Messaging apps: updates are stored in an inbox, become messages, and get complete replies."""
