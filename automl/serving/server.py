"""uvicorn's server, with a limit on how long it takes to stop."""

import logging
import os
import socket
import threading

import uvicorn

GRACE_SECONDS = 3
"""How long the requests that are under way may take, once a signal has come."""
log = logging.getLogger("uvicorn.error")


class Server(uvicorn.Server):
    """uvicorn waits for every client. Its own timeout cancels tasks, but cannot stop a thread that is scoring.

    So the process ends itself, which loses nothing, since the server writes no file.
    """

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        deadline = threading.Timer(GRACE_SECONDS, _end_process)
        deadline.daemon = True
        deadline.start()
        await super().shutdown(sockets)
        deadline.cancel()
        if self.force_exit:  # A second Ctrl-C.
            _end_process()


def _end_process() -> None:
    log.warning("The server has stopped without waiting for its remaining clients.")
    os._exit(0)
