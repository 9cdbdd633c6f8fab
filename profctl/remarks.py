"""What the lower layers have to say besides their result."""


class Remarks:
    """Collects notes and warnings. The CLI's subclass also shows them as they come."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self.topics: dict[str, str] = {}  # of the notes that have one

    def note(self, text: str, topic: str | None = None) -> None:
        """Worth knowing; the result is what was asked for.

        Notes with one `topic` say the same of different profiles, so one can stand for all.
        """
        if topic:
            self.topics[text] = topic
        if text not in self.notes:
            self.notes.append(text)
            self.show("note", text)

    def repeat(self, text: str) -> None:
        """A note that an earlier command has shown. It is only kept, for JSON and for Python."""
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        """The result differs from what was asked for."""
        if text not in self.warnings:
            self.warnings.append(text)
            self.show("warning", text)

    def progress(self, text: str) -> None:
        """What is being waited for now. Not kept."""

    def announce(self, text: str) -> None:
        """A step that begins now, and whose own output may follow. Not kept."""

    def show(self, level: str, text: str) -> None:
        """Called once for each new note or warning."""
