import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from profctl.render.terminal.layout import Heading, Layout


def test_columns_align_and_only_the_titles_are_a_heading():
    lines = list(Layout(80, True).table(("name", ">n"), [("界", "1"), ("a\tb", "100")]))
    assert lines == ["name    n", "界      1", "a\\tb  100"]
    assert [isinstance(line, Heading) for line in lines] == [True, False, False]
    assert list(Layout(80, True).table(("", ""), [("  a", "b")], gap=1)) == ["  a b"]


def test_a_marked_column_is_cut_in_the_middle():
    _, line = Layout(60, False).table((">n", "*name"), [("1", f"head{'x' * 90}tail")])
    assert (len(line), line[:7], line[-4:], line.count("~")) == (60, "1  head", "tail", 1)


@given(st.text("ab- 界", max_size=200), st.text("xy/ ", max_size=200), st.integers(8, 100))
def test_cells_that_wrap_fit_and_lose_nothing(first, second, width):
    lines = list(Layout(width, True).table(("", ""), [(first, second)]))
    assert all(cell_len(line) <= width for line in lines)
    for text, letters in ((first, "ab-界"), (second, "xy/")):
        assert [char for char in "".join(lines) if char in letters] == list(text.replace(" ", ""))


def test_features_starts_without_richs_console_or_logging():
    code = "import sys; from profctl.cli.app import run; run(['features']); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rich.console", "rich.table", "logging"} & set(imported)
