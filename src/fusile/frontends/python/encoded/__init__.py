"""Records, dates and durations: values whose dtype the IR does not have, held as integers."""
