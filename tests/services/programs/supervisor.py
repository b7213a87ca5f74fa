"""supervisor.py COMMAND...: starts a service as systemd does, and prints each message with its sender.

A message `STATUS=signal N` has it send that signal to the main process, and `STATUS=stranger ADDRESS`
has it send a message of its own to that address. With `STATUS=lingering ADDRESS`, that message holds a
socket whose last close waits for its unsent data.
"""

import contextlib
import os
import select
import signal
import socket
import struct
import sys

notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
notify.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
notify.bind("notify")
listener = socket.create_server(("127.0.0.1", 0))


def send_lingering_socket(address):
    lingering = socket.create_connection(listener.getsockname())
    lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 1000))
    with contextlib.suppress(BlockingIOError):
        while lingering.send(bytes(1 << 20), socket.MSG_DONTWAIT):
            pass
    sender = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    sender.connect(address)
    # The last close must be the receiver's.
    os.kill(main, signal.SIGSTOP)
    os.waitpid(main, os.WUNTRACED)
    socket.send_fds(sender, [b"FDSTORE=1"], [lingering.fileno()])
    lingering.close()
    os.kill(main, signal.SIGCONT)


main = os.fork()
if main == 0:
    os.dup2(listener.fileno(), 3)
    os.environ.update(
        dict.fromkeys(["LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"], str(os.getpid()))
    )
    os.environ.update(
        NOTIFY_SOCKET=os.path.abspath("notify"), LISTEN_FDS="1", WATCHDOG_USEC="60000000"
    )
    os.execvp(sys.argv[1], sys.argv[1:])

ended = os.pidfd_open(main)
while notify in select.select([notify, ended], [], [])[0]:
    text, controls, _, _ = notify.recvmsg(4096, 4096)
    controls = {kind: data for _, kind, data in controls}
    sender, _, _ = struct.unpack("iII", controls[socket.SCM_CREDENTIALS])
    files = [file for (file,) in struct.iter_unpack("i", controls.get(socket.SCM_RIGHTS, b""))]
    words = text.decode().split()
    if words[0] == "STATUS=signal":
        os.kill(main, int(words[1]))
    elif words[0] == "STATUS=stranger":
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"STOPPING=1", "\0" + words[1][1:])
    elif words[0] == "STATUS=lingering":
        send_lingering_socket("\0" + words[1][1:])
    elif words != ["BARRIER=1"]:
        print(
            "main:" if sender == main else "other:",
            *words,
            *(os.readlink(f"/proc/self/fd/{it}") for it in files),
            flush=True,
        )
    for file in files:
        os.close(file)
print("status", os.waitstatus_to_exitcode(os.waitpid(main, 0)[1]))
