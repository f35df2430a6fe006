"""Index storage: the directory with its commit protocol, and readers over its segments."""
