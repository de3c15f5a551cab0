"""A chat as plain data and plain functions: no I/O and no Temporal, so it is tested without a server."""
