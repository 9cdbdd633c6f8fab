"""Linux keeps 15 bytes of a thread's name. Rust cuts the end, and NSPR cuts the middle.

Tab completion uses this module, so it imports little.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

NAME_BYTES = 15
_NSPR_KEEPS = 7  # bytes on each side of its "~"


def shortened(name: str) -> tuple[str, str]:
    """What the kernel shows for `name`: as Rust sets it, and as NSPR does."""
    raw = name.encode(errors="surrogateescape")
    if len(raw) <= NAME_BYTES:
        return name, name
    cut_middle = raw[:_NSPR_KEEPS] + b"~" + raw[-_NSPR_KEEPS:]
    return raw[:NAME_BYTES].decode(errors="replace"), cut_middle.decode(errors="replace")


def may_be_cut(os_name: str) -> bool:
    return len(os_name.encode(errors="replace")) >= NAME_BYTES


def restore(os_name: str, full_names: "Iterable[str]") -> str:
    """The first of `full_names` that shortens to `os_name`, or `os_name` itself.

    A pool's threads are numbered, so "StreamTrans" also restores "StreamT~ns #100".
    """
    if not may_be_cut(os_name):
        return os_name
    numbered = os_name.rpartition("#")[2]
    suffixes = ("", f" #{numbered}", f"#{numbered}") if numbered.isdigit() else ("",)
    for name in full_names:
        for suffix in suffixes:
            if os_name in shortened(name + suffix):
                return name + suffix
    return os_name


def may_contain(os_name: str, wanted: str) -> bool:
    """Whether `wanted` runs from what is left of a cut name into the part that is gone."""
    if not may_be_cut(os_name):
        return False
    head, tilde, tail = os_name[:_NSPR_KEEPS], os_name[_NSPR_KEEPS:][:1], os_name[_NSPR_KEEPS + 1 :]
    if tilde == "~":
        return wanted.startswith(head) or (wanted.endswith(tail) and head.endswith(wanted[:3]))
    # A short overlap is chance; half of the filter, or a whole name's worth, is not.
    least = min(NAME_BYTES, max(4, (len(wanted) + 1) // 2))
    return any(os_name.endswith(wanted[:size]) for size in range(least, len(wanted)))
