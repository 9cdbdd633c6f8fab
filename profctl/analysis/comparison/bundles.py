"""Keeps a minifier's names out of a comparison.

A minifier hands out its names anew in each build, so `YA` may be one function before and another
after. Where a source map has named the functions, they are matched by those names. Otherwise all
minified functions of a script count as one. If only some runs have a script's map, the two kinds
of names cannot be matched at all.
"""

from collections import defaultdict
from collections.abc import Iterable

from profctl.analysis.comparison import keys
from profctl.profile.model import Thread
from profctl.profile.scripts import is_page_script, minified
from profctl.profile.stacks import Function

MINIFIED = "(minified code)"


class RunScripts:
    """One run's scripts by their files' names, each with the keys of its functions."""

    def __init__(self, threads: Iterable[Thread]) -> None:
        functions = {
            (frame.function, frame.generated and frame.generated.function)
            for thread in threads
            for frame in thread.stacks.frames
            if frame.function.kind == "js" and is_page_script(frame.function)
        }
        self._minified = minified(function for function, generated in functions if not generated)
        self.functions: dict[str, set[Function]] = defaultdict(set)
        self.mapped: set[str] = set()
        for function, generated in functions:
            script = keys.file_of((generated or function).origin)
            self.functions[script].add(self.key_of(function))
            if generated:
                self.mapped.add(script)

    def key_of(self, function: Function) -> Function:
        key = keys.of_function(function)
        return key._replace(name=MINIFIED) if function in self._minified else key


class Bundles:
    """The scripts of all runs."""

    def __init__(self) -> None:
        self._functions: dict[str, set[Function]] = defaultdict(set)
        self._mapped: set[str] = set()
        self._unmapped: set[str] = set()

    def add(self, run: RunScripts) -> None:
        for script, functions in run.functions.items():
            self._functions[script] |= functions
        self._mapped |= run.mapped
        self._unmapped |= run.functions.keys() - run.mapped

    def partly_mapped(self) -> dict[str, set[Function]]:
        """Those that have a source map in some runs and none in others, with their functions."""
        return {each: self._functions[each] for each in sorted(self._mapped & self._unmapped)}
