"""stranger.py RECORDER: prints what a process that is not the command's gets from that recorder."""

import os
import re
import socket
import struct
import sys

try:
    print("descriptors", os.listdir(f"/proc/{sys.argv[1]}/fd"))
except PermissionError:
    print("no descriptors")

# The script has saved the names of the recorder's own sockets.
with open("sockets") as sockets:
    (name,) = set(re.findall(r"@(stackbeat-[0-9a-f]{32})", sockets.read()))
door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
door.connect(("\0" + name).ljust(48, "\0"))
BORROW = 2
door.send(struct.pack("16sQQQ512s", b"not the token", 0, 0, BORROW, b""))
print("files", socket.recv_fds(door, 100, 3)[1])
