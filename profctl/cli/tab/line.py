"""Splits a half-typed command line into words."""


def split(line: str, escape: str = "\\") -> tuple[list[str], str]:
    """The words without their quoting, the last maybe empty, and any quote that is still open."""
    words, word, quote, started, escaped = [], "", "", False, False
    for char in line:
        if escaped:
            keeps_escape = quote == '"' and char not in '"$`\\'
            word += escape + char if keeps_escape else char
            escaped = False
        elif char == escape and quote != "'":
            escaped = started = True
        elif char == quote:
            quote = ""
        elif char in "'\"" and not quote:
            quote, started = char, True
        elif char.isspace() and not quote:
            if started:
                words.append(word)
            word, started = "", False
        else:
            word, started = word + char, True
    return [*words, word], quote


def quoted_for_bash(text: str, open_quote: str) -> str:
    """bash inserts a completion as it is, so a thread's name could otherwise be code."""
    if open_quote == "'":
        return text.replace("'", "'\\''")
    if open_quote == '"':
        escaped = "".join(f"\\{c}" if c in '"$`\\' else c for c in text)
        return escaped.replace("!", "\"'!'\"")  # only single quotes stop history expansion
    return "".join(c if c.isalnum() or c in "_-+.,:/=@%" else "\\" + c for c in text)
