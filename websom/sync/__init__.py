"""Synchronization of an index with its sources: change detection, deletions and id conflicts."""
