"""With no arguments, prints the GPUs that work. With a device and a socket, serves that device."""

import json
import os
import signal
import socket
import sys
import threading

from kinesight_worker.gpu.devices import usable_devices
from kinesight_worker.gpu.server import Server


def _end_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if len(sys.argv) == 1:
    print(json.dumps(usable_devices()))
else:
    # Signals reach the whole process group, and the parent still needs this to finish its tasks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    Server(sys.argv[1]).serve(socket.socket(fileno=int(sys.argv[2])))
    os._exit(0)
