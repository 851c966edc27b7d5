"""Random numbers, from the user's own stream. See docs/objects.md."""
