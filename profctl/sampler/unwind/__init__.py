"""From a thread's registers and a copy of its stack to the addresses of its callers.

`walker` follows the frames. For each address, `space` finds the binary (`binaries`) and that
binary's unwind rule (`symbols.cfi`), and remembers them. What differs by processor is described in
`architecture`, and filled in by `x86_64` and `aarch64`.
"""
