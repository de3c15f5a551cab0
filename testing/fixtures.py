"""The pytest fixtures, which pytest finds through an entry point."""
