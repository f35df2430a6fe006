"""File exports: documents as CSV or JSON Lines, and the document map as HTML, PNG or SVG."""
