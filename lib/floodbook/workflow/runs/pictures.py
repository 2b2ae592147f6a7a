"""A figure as pixels for print, a light preview and a vector file, from one layout."""

import io
from pathlib import Path

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

PRINT_DPI = 300
PREVIEW_DPI = 100
VECTOR_IMAGE_DPI = 150  # of the rasters within a vector file


def draw(figure: Figure) -> Image.Image:
    """Lay the figure out, for good, and draw it at print resolution."""
    dpi, canvas = figure.dpi, FigureCanvasAgg(figure)
    figure.set_dpi(PRINT_DPI)
    canvas.draw()
    image = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
    figure.set_dpi(dpi)
    figure.set_layout_engine(None)
    FigureCanvasAgg(figure)  # lets go of the pixels
    return image


def write_png(image: Image.Image, path: Path) -> None:
    """Write the drawn figure. Pillow frees the GIL meanwhile, so this can run beside the next figure."""
    image.save(path, "png", compress_level=1, dpi=(PRINT_DPI, PRINT_DPI))


def write_svg(figure: Figure, path: Path) -> None:
    """Write the figure as vectors, in the same bytes each time."""
    with mpl.rc_context({"svg.hashsalt": "floodbook"}):
        figure.savefig(path, format="svg", dpi=VECTOR_IMAGE_DPI, metadata={"Date": None})


def preview(image: Image.Image) -> bytes:
    """The drawn figure as a PNG of screen resolution."""
    buffer = io.BytesIO()
    image.reduce(PRINT_DPI // PREVIEW_DPI).save(buffer, "png", compress_level=1)
    return buffer.getvalue()
