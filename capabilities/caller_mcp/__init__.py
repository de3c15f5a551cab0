"""What the store keeps of callers' own MCP servers."""
