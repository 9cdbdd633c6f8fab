"""Copies a profile without its private text.

Scrubbing works from a list of what may stay. A field without a rule is dropped, and a text that is
not known to be harmless becomes a numbered pseudonym. Equal texts get equal pseudonyms, so the copy
gives the same figures as the original.

What a text looks like proves nothing, because a page can name an event or a function as it likes.
So the rule for a text depends on where it stands, and for a frame on who wrote it (`origins`).

`gecko` and `processed` walk the two formats, and hand each field to `meta`, `markers` or `fields`.
Those choose a rule of `texts` or `frames`, which draw on `pseudonyms`. Then `check` searches the
result for the private names that were met, and only if it finds none does `files` write it.
"""
