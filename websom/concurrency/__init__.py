"""The thread pool, the process pool, and the executor interface of a build."""
