"""Back ends: each turns a finished program into something that runs."""
