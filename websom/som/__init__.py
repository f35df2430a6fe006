"""A hexagonal batch self-organizing map (SOM) for any dense vectors."""
