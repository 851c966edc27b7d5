"""Fusile's xDSL dialects."""
