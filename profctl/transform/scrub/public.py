"""The texts that may stay, from `features/public.toml`."""

import re
from dataclasses import dataclass
from functools import cache

from profctl.profile.model import UNSEEN_THREADS
from profctl.profile.stacks import CUT_SHORT, ROOT, STACKLESS
from profctl.resources import feature_data

_NUMBER = re.compile(r"\d{1,7}")
_LONGEST_WORD = 100


@dataclass(frozen=True)
class PublicTexts:
    """The file says what each list is for."""

    words: frozenset[str]  # with 0 in place of each number
    exact_words: frozenset[str]
    about_pages: frozenset[str]
    builtins: frozenset[str]
    loading: frozenset[str]
    dispatching: frozenset[str]
    constants: frozenset[str]

    def has_numbered_word(self, text: str) -> bool:
        """Such as "StyleThread#3". Not for a page's text, where the number could be a secret."""
        return len(text) < _LONGEST_WORD and _NUMBER.sub("0", text) in self.words


@cache
def public() -> PublicTexts:
    """The words include the threads, probes and placeholder frames that profctl knows."""
    lists = feature_data("public")
    words = {"", *lists["words"], *lists["about_pages"]}
    for key, names in feature_data("threads").items():
        if key != "version":
            words.update(names)
    for probe in feature_data("probes")["probes"].values():
        words.update(probe[key] for key in ("marker", "topic") if key in probe)
    words.add(UNSEEN_THREADS)
    words.update(function.name for function in (ROOT, CUT_SHORT, *STACKLESS))
    return PublicTexts(
        words=frozenset(_NUMBER.sub("0", word) for word in words),
        exact_words=frozenset(words),
        about_pages=frozenset(lists["about_pages"]),
        builtins=frozenset(lists["builtins"]),
        loading=frozenset(lists["loading"]),
        dispatching=frozenset(lists["dispatching"]),
        constants=frozenset(lists["constants"]),
    )
