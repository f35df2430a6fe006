"""Arrays, kernel compilation, text encodings and JSON values: what every package needs."""
