"""Headings and paragraphs for the terminal. Only a terminal gets wrapped lines, so that logs can be searched."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from npuscope_cli.output import plain
from npuscope_report.folding import Folded
from npuscope_report.words import Words

_WIDEST = 120
_INDENT = 2


class Screen:
    def __init__(self, words: Words) -> None:
        self.words = words
        self.console = Console()
        self.console.width = min(self.console.width, _WIDEST) if self.console.is_terminal else _WIDEST

    def heading(self, key: str) -> None:
        self.console.print()
        self.line(plain(self.words(key), "bold"))

    def line(self, *pieces: Text | str, marker: str = "") -> None:
        """Later lines of the paragraph hang under the first, after the marker."""
        text = Text.assemble(*(plain(piece) if isinstance(piece, str) else piece for piece in pieces))
        if not self.console.is_terminal:
            self.console.print(Text(marker) + text, soft_wrap=True)
            return
        for index, row in enumerate(text.wrap(self.console, self.console.width - cell_len(marker), overflow="fold")):
            row.rstrip()
            self.console.print(Text(" " * cell_len(marker) if index else marker) + row, soft_wrap=True)

    def table(self, headers: Sequence[str], rows: Sequence[Sequence[Text | str]]) -> None:
        """Names, then figures. The first header is the table's heading."""
        name, *figures = headers
        table = Table(
            Column(plain(name, "bold"), overflow="fold"),
            *(Column(plain(header, "dim"), justify="right", no_wrap=True) for header in figures),
            box=None,
            header_style="",
            pad_edge=False,
        )
        for first, *cells in ([plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows):
            table.add_row(Padding.indent(first, _INDENT), *cells)
        self.console.print()
        self.console.print(table)

    def folded(self, key: str, items: Sequence[Folded], most: int | None = None) -> None:
        if not items:
            return
        self.heading(key)
        for item in items[:most]:
            self.line(plain(f"{item.subject}: ", "cyan"), item.text, marker="  ")
        self.more("more", len(items) - len(items[:most]))

    def more(self, key: str, count: int) -> None:
        if count:
            self.line(plain(f"+ {self.words.count(key, count)}", "dim"), marker="  ")
