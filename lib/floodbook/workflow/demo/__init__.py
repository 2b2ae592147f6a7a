"""The offline demo: a real elevation model, with every other layer simulated from a seed."""

import hashlib
import tempfile
from pathlib import Path

from floodbook.messages import FloodbookError, suggest
from floodbook.places import STUDIES, cache_folder

STAMP = "generated.txt"


def demo_file(name: str) -> Path:
    """The path of one of the demo's files, to try the library on. All but the elevation model are simulated.

    Parameters
    ----------
    name : str
        Such as `dem.tif`, `flood.tif`, `ndvi.tif`, `land_cover.tif`, `roads.geojson` or `population.tif`.

    Returns
    -------
    pathlib.Path
        The file, which is generated into the cache on first use.

    Examples
    --------
    >>> import floodbook as fb
    >>> fb.demo_file("dem.tif").exists()
    True
    """
    files = {path.name: path for path in [*ensure_demo().iterdir(), STUDIES / "demo" / "flood.tif"]}
    if name not in files:
        raise FloodbookError(f"The demo has no file '{name}'. {suggest(name, files)}")
    return files[name]


def ensure_demo() -> Path:
    """Write the demo's files into the cache, unless they are there and current, and return their folder."""
    folder = cache_folder() / "demo"
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    version = hashlib.sha256(code).hexdigest()
    if not _is_current(folder, version):
        from filelock import FileLock

        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_current(folder, version):
                _generate(folder, version)
    return folder


def _is_current(folder: Path, version: str) -> bool:
    try:
        lines = (folder / STAMP).read_text().splitlines()
    except FileNotFoundError:
        return False
    return lines[:1] == [version] and all((folder / name).exists() for name in lines[1:])


def _generate(folder: Path, version: str) -> None:
    """Each file arrives whole, and the stamp that vouches for them arrives last."""
    from floodbook.workflow.demo.layers import write_layers

    with tempfile.TemporaryDirectory(dir=folder.parent) as temporary:
        draft = Path(temporary)
        write_layers(draft)
        names = sorted(path.name for path in draft.iterdir())
        (draft / STAMP).write_text("\n".join([version, *names]))
        for name in [*names, STAMP]:
            (draft / name).replace(folder / name)
