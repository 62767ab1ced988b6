"""Several thresholds on one stream of readings, each with an `Engine` of its own."""
