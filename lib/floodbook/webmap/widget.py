"""The map in a notebook. It reads nothing until a browser shows it, and then only what that asks for."""

from collections.abc import Callable
from typing import Any

import anywidget

from floodbook.messages import FloodbookError
from floodbook.webmap.assets import script, styles


class MapWidget(anywidget.AnyWidget):
    """Each view of it calls `open_map` anew, for the `WebMap` that answers its questions."""

    _esm, _css = script("widget.js"), styles()

    def __init__(self, open_map: Callable[[], Any]) -> None:
        super().__init__()
        self._open_map, self._maps = open_map, dict[str, Any]()
        self.on_msg(self._reply)

    def _reply(self, _: Any, asked: dict[str, Any], buffers: Any) -> None:
        try:
            if asked["question"] == "outline":
                self._maps[asked["view"]] = self._open_map()
            reply: dict[str, Any] = {"answer": self._maps[asked["view"]].answer(asked["question"], asked.get("window"))}
        except Exception as error:  # which would else show nowhere, and leave the map waiting
            reply = {"error": str(error) if isinstance(error, FloodbookError) else repr(error)}
        self.send(reply | {"view": asked["view"], "number": asked["number"]})
