"""Lists, dicts, sets, strings and instances, as objects of the `heap` dialect. See docs/objects.md."""
