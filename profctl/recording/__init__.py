"""A recording's life: plan, start, control, stop."""
