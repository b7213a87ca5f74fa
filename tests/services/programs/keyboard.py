"""keyboard.py COMMAND...: runs the command on a terminal, resizes that and types Ctrl-C once the file `type` exists."""

import fcntl
import os
import pty
import signal
import struct
import sys
import termios
import time

job, terminal = pty.fork()
if job == 0:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execvp(sys.argv[1], sys.argv[1:])
while not os.path.exists("type"):
    time.sleep(0.01)
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 30, 90, 0, 0))
os.write(terminal, b"\x03")
print("status", os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
