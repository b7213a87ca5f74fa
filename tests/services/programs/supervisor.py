"""supervisor.py COMMAND...: starts a service as systemd does, and prints each message with its sender.

A message `STATUS=signal N` has it send that signal to the main process, and `STATUS=stranger ADDRESS`
has it send a message of its own to that address.
"""

import os
import select
import socket
import struct
import sys

notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
notify.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
notify.bind("notify")
listener = socket.create_server(("127.0.0.1", 0))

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
