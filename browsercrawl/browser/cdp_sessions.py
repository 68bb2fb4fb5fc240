"""The DevTools sessions of a page: its own, and one for each out-of-process frame.

Playwright attaches to such a frame only after its scripts have started, which is too late for our hooks. So
we auto-attach ourselves, while the frame is paused. Playwright does not route the messages of child sessions
that it did not create, so ours are tunnelled through the parent session.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, Protocol

from playwright.async_api import Error

CdpMessage = dict[str, Any]

_ADD_SCRIPT = "Page.addScriptToEvaluateOnNewDocument"
_REMOVE_SCRIPT = "Page.removeScriptToEvaluateOnNewDocument"
_ENABLE_COMMANDS: list[tuple[str, CdpMessage]] = [
    ("Page.enable", {}),
    ("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1}),
    (
        "Target.setAutoAttach",
        {
            "autoAttach": True,
            "waitForDebuggerOnStart": True,
            "flatten": False,
            "filter": [{"type": "iframe"}],
        },
    ),
]


class CdpSession(Protocol):
    """The part of Playwright's CDPSession that a FrameSession has too."""

    def on(self, event: str, handler: Callable[[CdpMessage], Any], /) -> None: ...

    async def send(self, method: str, parameters: CdpMessage, /) -> CdpMessage: ...


class FrameSession:
    """The session of one out-of-process frame."""

    def __init__(self, parent: CdpSession, session_id: str) -> None:
        self.parent = parent
        self._session_id = session_id
        self._message_ids = count(1)
        self._replies: dict[int, asyncio.Future[CdpMessage]] = {}
        self._handlers: defaultdict[str, list[Callable[[CdpMessage], Any]]] = defaultdict(list)
        self._is_closed = False

    def on(self, event: str, handler: Callable[[CdpMessage], Any], /) -> None:
        self._handlers[event].append(handler)

    async def send(self, method: str, parameters: CdpMessage, /) -> CdpMessage:
        if self._is_closed:
            raise Error(f"Protocol error ({method}): the frame was detached")
        message_id = next(self._message_ids)
        reply = self._replies[message_id] = asyncio.get_running_loop().create_future()
        message = json.dumps({"id": message_id, "method": method, "params": parameters})
        try:
            await self.parent.send(
                "Target.sendMessageToTarget", {"sessionId": self._session_id, "message": message}
            )
            response = await reply
        finally:
            del self._replies[message_id]
        if error := response.get("error"):
            raise Error(f"Protocol error ({method}): {error['message']}")
        result: CdpMessage = response["result"]
        return result

    def dispatch_message(self, message: CdpMessage) -> None:
        if "id" not in message:
            for handler in self._handlers.get(message["method"], []):
                handler(message.get("params", {}))
        elif (reply := self._replies.get(message["id"])) and not reply.done():
            reply.set_result(message)

    def close(self) -> None:
        """Fail the commands that are waiting for a reply."""
        self._is_closed = True
        for message_id in self._replies:
            self.dispatch_message({"id": message_id, "error": {"message": "the frame was detached"}})


class PageSessions:
    """Gives every session of a page the same domains, event handlers and init scripts."""

    def __init__(
        self,
        root: CdpSession,
        on_attach: Callable[[CdpSession], None],
        on_detach: Callable[[CdpSession], None],
    ) -> None:
        self._root = root
        self._on_attach, self._on_detach = on_attach, on_detach
        self._children: dict[str, FrameSession] = {}
        self._init_scripts: dict[str, CdpMessage] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def enable(self) -> None:
        self._add_handlers(self._root)
        await asyncio.gather(*(self._root.send(*command) for command in _ENABLE_COMMANDS))

    async def send(self, method: str, parameters: CdpMessage) -> CdpMessage:
        """Send a command to the page. An init script also applies to the frames that attach later."""
        result = await self._root.send(method, parameters)
        if method == _ADD_SCRIPT:
            self._init_scripts[result["identifier"]] = parameters
        elif method == _REMOVE_SCRIPT:
            self._init_scripts.pop(parameters["identifier"], None)
        return result

    def _add_handlers(self, session: CdpSession) -> None:
        session.on("Target.attachedToTarget", lambda event: self._attach(session, event["sessionId"]))
        session.on("Target.detachedFromTarget", lambda event: self._detach(event["sessionId"]))
        session.on("Target.receivedMessageFromTarget", self._route_message)
        self._on_attach(session)

    def _attach(self, parent: CdpSession, session_id: str) -> None:
        session = self._children[session_id] = FrameSession(parent, session_id)
        self._add_handlers(session)
        task = asyncio.create_task(self._start_frame(session))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _start_frame(self, session: FrameSession) -> None:
        scripts = [(_ADD_SCRIPT, parameters) for parameters in self._init_scripts.values()]
        commands = [*_ENABLE_COMMANDS, *scripts, ("Runtime.runIfWaitingForDebugger", {})]
        # Sent in order, without waiting: a paused frame may reply only after it is resumed.
        with suppress(Exception):  # the frame, the tab or the driver may be gone
            await asyncio.gather(*(session.send(*command) for command in commands))

    def _detach(self, session_id: str) -> None:
        if session := self._children.pop(session_id, None):
            for child_id in [key for key, child in self._children.items() if child.parent is session]:
                self._detach(child_id)
            session.close()
            self._on_detach(session)

    def _route_message(self, event: CdpMessage) -> None:
        if session := self._children.get(event["sessionId"]):
            session.dispatch_message(json.loads(event["message"]))
