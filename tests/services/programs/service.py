"""service.py SCENE: talks to its supervisor through libsystemd."""

import ctypes
import os
import signal
import sys

systemd = ctypes.CDLL("libsystemd.so.0")


def notify(text):
    assert systemd.sd_notify(0, text.encode()) > 0


def barrier():
    assert systemd.sd_notify_barrier(0, ctypes.c_uint64(60_000_000)) > 0


def wait_to_be_stopped():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    notify(f"STATUS=signal {signal.SIGTERM:d}")
    signal.sigwait({signal.SIGTERM})
    notify("STOPPING=1")


def hand_over_to_child():
    """Returns in the child, once its parent has named it and ended."""
    reader, writer = os.pipe()
    if child := os.fork():
        notify(f"MAINPID={child}")
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)


def whole_life():
    sockets, watchdog = systemd.sd_listen_fds(0), systemd.sd_watchdog_enabled(0, None)
    notify(f"READY=1\nMAINPID={os.getpid()}\nSTATUS=sockets {sockets} watchdog {watchdog}")
    notify("WATCHDOG=1")
    notify("RELOADING=1")
    kept = ctypes.c_int(os.open("/dev/null", os.O_RDONLY))
    assert systemd.sd_pid_notify_with_fds(0, 0, b"FDSTORE=1", ctypes.byref(kept), 1) > 0
    barrier()
    wait_to_be_stopped()
    sys.exit(3)


def others():
    notify(f"STATUS=stranger {os.environ['NOTIFY_SOCKET']}")
    barrier()
    if os.fork() == 0:
        notify(f"READY=1\nMAINPID={os.getpid()}")
        notify("WATCHDOG=1")
        barrier()
        os._exit(0)
    os.wait()
    notify("MAINPID=1\nMAIN\\PID=1\nSTATUS=last")


def successor():
    hand_over_to_child()
    os.setsid()
    notify("READY=1")
    wait_to_be_stopped()
    sys.exit(4)


def late_successor():
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    notify(f"STATUS=signal {signal.SIGTERM:d}")
    signal.sigwait({signal.SIGTERM})
    if child := os.fork():
        notify(f"MAINPID={child}")
        os._exit(0)
    signal.sigwait({signal.SIGTERM})
    notify("STOPPING=1")
    sys.exit(5)


def failing_successor():
    hand_over_to_child()
    if os.fork() == 0:
        signal.pause()
    wait_to_be_stopped()
    sys.exit(9)


def lingering():
    notify(f"STATUS=lingering {os.environ['NOTIFY_SOCKET']}")
    barrier()
    notify("WATCHDOG=1")
    barrier()


globals()[sys.argv[1]]()
