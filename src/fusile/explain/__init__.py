"""Shows what the compiler does: `explain`, `ir`, `fusile opt` and the HTML page."""
