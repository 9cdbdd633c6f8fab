"""Changes to a processed profile's tables, which leave all else in them as it was."""

from typing import Any

from profctl.formats.processed.document import Table


class Edit:
    """A table's members are decoded as they are asked for. The rest stay as they were."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.values: dict[str, Any] = {}
        self.children: dict[str, Edit] = {}

    def __getitem__(self, key: str) -> list[Any]:
        if key not in self.values:
            self.values[key] = self.table.get(key, list[Any], [])
        column: list[Any] = self.values[key]
        return column

    def child(self, key: str) -> "Edit":
        if key not in self.children:
            self.children[key] = Edit(self.table.table(key))
        return self.children[key]

    def add_row(self, like: int | None, **values: object) -> int:
        """Columns that are not given get row `like`'s values, or null."""
        length = self.values.get("length") or self.table.get("length", int, 0)
        for key in self.table.fields.keys() - {"length"}:
            if key in self.table:
                column = self[key]
                column.append(values.get(key, None if like is None else column[like]))
        self.values["length"] = length + 1
        return length

    def edited(self) -> dict[str, Any]:
        children = {key: child.edited() for key, child in self.children.items()}
        return self.table.fields | self.values | children
