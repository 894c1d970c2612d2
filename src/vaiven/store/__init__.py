"""The database, blob store and event bus, for a single server or a cluster."""
