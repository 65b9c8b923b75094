"""The experiments behind docs/reproduction.md, and the sections of that page."""
