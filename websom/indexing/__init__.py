"""The write path: `IndexWriter`, and the stages that turn documents into the next commit."""
