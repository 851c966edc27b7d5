"""What the steps of a host program move and compute, and timers around them."""
