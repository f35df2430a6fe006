"""The word map, text vectorization, the document map, and its regions and labels."""
