"""The states of a thread that has no kernel record, inferred from its samples.

A sample is a moment: a stack, and perhaps the CPU time since the sample before. The time between
two samples is a step. `recorders.py` takes every thread through the same three stages:

1. `steps.py` makes the steps, and marks as a gap what lies too far from any sample.
2. The rules for the kind of recorder say what the thread was doing at each sample: `firefox.py`,
   `on_cpu.py`, `wall_clock.py` or `profctl_sampler.py`.
3. `division.py` divides each step between running and the states at its two ends.

No state rests on the name of a native function, so symbols change none.
"""
