"""A figure under its cell, as pixels for print and as a vector file, all from one layout and one drawing."""

import base64
import io
import weakref
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

import matplotlib as mpl
import numpy as np
from matplotlib import pyplot as plt
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from floodbook.messages import shell

PRINT_DPI = 300
PREVIEW_DPI = 100
VECTOR_IMAGE_DPI = 150  # of the rasters within a vector file

_printed: weakref.WeakKeyDictionary[Figure, Future[bytes]] = weakref.WeakKeyDictionary()


def show_inline() -> None:
    """Have IPython show each figure once, in place of its name, with the drawing that `printed` then reuses."""
    if plt.get_backend().lower() in ("agg", "inline", "module://matplotlib_inline.backend_inline"):
        for kind, show in ((Artist, _show), (list, _show_together), (np.ndarray, _show_together)):
            shell().display_formatter.ipython_display_formatter.for_type(kind, show)
        hooks = shell().events.callbacks["post_execute"]
        if _show_open_figures not in hooks:
            hooks.insert(0, _show_open_figures)  # ahead of Matplotlib's own, which would draw them three times more


def printed(figure: Figure) -> Future[bytes]:
    """The figure as a PNG for print. It is drawn only if it has changed since it was shown."""
    if figure.stale or figure not in _printed:
        _draw(figure)
    return _printed[figure]


def vectors(figure: Figure) -> bytes:
    """The figure as SVG, laid out as it was `printed`, in the same bytes each time."""
    buffer, layout, stale = io.BytesIO(), figure.get_layout_engine(), figure.stale
    figure.set_layout_engine(None)
    with mpl.rc_context({"svg.hashsalt": "floodbook", "svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg", dpi=VECTOR_IMAGE_DPI, metadata={"Date": None})
    figure.set_layout_engine(layout)
    figure.stale = stale
    return buffer.getvalue()


def _show_open_figures() -> None:
    for number in plt.get_fignums():
        figure = plt.figure(number)
        if type(figure.canvas) is FigureCanvasAgg:  # not one of an interactive backend that was chosen since
            _show(figure)


def _show_together(values: list | np.ndarray) -> None:
    """Show the figures of several lines or panels, as `plot` and `hist` return them."""
    artists = values if isinstance(values, list) else values.ravel()
    if not (len(artists) and all(isinstance(artist, Artist) and artist.figure for artist in artists)):
        raise NotImplementedError  # on which IPython shows the value as usual
    for figure in dict.fromkeys(artist.get_figure(root=True) for artist in artists):
        _show(figure)


def _show(artist: Artist) -> None:
    figure = artist.get_figure(root=True)
    if isinstance(figure, Figure):
        png = base64.b64encode(_encode(_draw(figure).reduce(PRINT_DPI // PREVIEW_DPI), PREVIEW_DPI)).decode()
        shell().display_pub.publish({"image/png": png, "text/plain": figure.get_suptitle() or "A figure"})


def _draw(figure: Figure) -> Image.Image:
    """Take the figure from pyplot and draw it. Pillow frees the GIL, so it is encoded beside whatever comes next."""
    plt.close(figure)
    dpi, canvas = figure.dpi, FigureCanvasAgg(figure)
    figure.set_dpi(PRINT_DPI)
    try:
        canvas.draw()
        image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    finally:
        figure.set_dpi(dpi)
    canvas.renderer.__init__(1, 1, PRINT_DPI)  # frees its pixels: every label refers to it
    FigureCanvasAgg(figure)
    figure.stale = False
    _printed[figure] = _encoder().submit(_encode, image, PRINT_DPI)
    return image


def _encode(image: Image.Image, dpi: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "png", compress_level=1, dpi=(dpi, dpi))
    return buffer.getvalue()


@cache
def _encoder() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1)
