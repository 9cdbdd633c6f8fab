"""The rules for a thread that has the kernel's record, which profctl's sampler makes on Linux.

`facts.py` defines what the sampler writes down. The rules apply in this order:

1. When did it run, wait for a CPU, or sleep? `switches.py`, or `polls.py` where the kernel gave no
   records of context switches. Both give a list of periods.
2. What was each sleep for, and was the thread blocked or idle? `sleeps.py`, with `replies.py`.
3. Where was it? `sampled.py` adds the sampler's own stacks, and `firefox.py` adds Firefox's.
"""
