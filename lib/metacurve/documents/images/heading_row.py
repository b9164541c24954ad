"""The marker by which a plot tells the Word writer where its column headings are."""

from matplotlib.artist import Artist


class HeadingRow(Artist):
    """An invisible artist that spans a row of headings, from ``top`` to ``bottom`` in data units.

    If the figure is split between pages, each part repeats the last such row before it.
    """

    def __init__(self, top: float, bottom: float) -> None:
        super().__init__()
        self.edges = (0, top), (0, bottom)
        self.set_in_layout(False)
