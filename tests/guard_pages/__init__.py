"""Puts memory flush against pages that fault, and notices when one is touched. See docs/testing.md."""
