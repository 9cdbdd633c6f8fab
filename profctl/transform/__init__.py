"""From one profile to another: merge, filter and name."""
