"""From an address in a library to its function, source line and inlined calls.

`resolver` leads the search. It tries the local files that `search_paths` proposes, then the
`cache`, then `servers`. `files` checks that a file is of the right build and reads it, with
`elf_names` for symbol tables and `symcache` for debug information. A `Lookup` keeps the best answer
so far for each address. `elf` and `cfi` also serve the sampler's unwinder.
"""
