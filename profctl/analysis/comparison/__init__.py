"""Tells a real change between two sets of runs from noise.

A figure is one number that each run has, such as a function's self time. `reading` loads the runs,
and `run` reduces each to its figures, under names that `keys` makes stable between builds. `sides`
gathers them, sets `strays` aside, and matches what `renames` finds renamed. `rows` tests all
figures at once, with the permutation test in `permutation`, and `verdicts` words each result.
`doubts` takes back the verdicts that the runs cannot bear out.
"""
