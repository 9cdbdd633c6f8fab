"""What a span of time was spent waiting for, across threads and processes.

`walk.py` goes back in time from thread to thread. At each sleep `links.py` says what ended it, and
`asking.py` whether the thread was waiting for that. `steps.py` names the pieces of the path.
"""
