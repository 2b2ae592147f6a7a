"""The browser's side of the map, from the files of `static/`."""

from functools import cache
from pathlib import Path

STATIC = Path(__file__).with_name("static")


@cache
def styles() -> str:
    """Leaflet's CSS, and the map's."""
    return "".join((STATIC / name).read_text("utf-8") for name in ("leaflet/leaflet.css", "map.css"))


@cache
def script(entry: str) -> str:
    """Leaflet, kept out of the page's own names; the map; and then the `entry`, which starts it."""
    leaflet = (STATIC / "leaflet/leaflet.js").read_text("utf-8").partition("//# sourceMappingURL")[0]
    own = ((STATIC / name).read_text("utf-8") for name in ("grid.js", "tiles.js", "places.js", "map.js", entry))
    return f"const L = {{}}; ((exports, module) => {{{leaflet}\n}})(L, {{}}); L.noConflict();\n{''.join(own)}"
