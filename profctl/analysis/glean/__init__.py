"""Glean's ledger: what its threads cost, which metrics and pings caused that, and who waited.

`calls.py` reads the calls that Firefox marked. `batches.py` cuts the dispatcher's work wherever its
queue was empty, and `charges.py` decides whose each batch's cost is. `holdups.py` finds the threads
that waited for Glean, and `ledger.py` puts it all together.
"""
