"""Adapters to other tools: MCP clients, scikit-learn and file system events."""
