"""Text analysis: tokenization, term normalization, language and boilerplate detection."""
