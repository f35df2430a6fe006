"""One reader for each format. A module is imported when its first file is read."""
