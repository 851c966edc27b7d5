"""The HTML page of `explain` and of `fusile run --report`."""
