"""Scenes: the JSON-serializable content of one viewport of the document map or the word map."""
