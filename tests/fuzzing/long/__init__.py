"""Programs of 10 to 60 statements, as users write them, which cross between machine code and Python."""
