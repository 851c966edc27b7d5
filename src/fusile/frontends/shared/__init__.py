"""What every front end uses to build the `array` dialect."""
