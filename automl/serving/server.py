"""uvicorn's server, with a limit on how long it takes to stop."""

import logging
import os
import socket
import threading

import uvicorn

GRACE_SECONDS = 3
"""The time in seconds that requests in progress get to finish after the server is told to stop."""
log = logging.getLogger("uvicorn.error")


class Server(uvicorn.Server):
    """A uvicorn server that exits the process if a graceful shutdown takes longer than `GRACE_SECONDS`.

    uvicorn itself waits for every client, and its own timeout cannot stop a thread that is predicting.
    Exiting at once loses nothing, since the server writes no file.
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
