"""What a script needs while it is compiled and run, apart from its language."""
