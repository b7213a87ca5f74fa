"""repeat.py LIBPROFILERS SCRIPT SECONDS: runs a script again and again, profiled, for so much CPU time."""

import ctypes
import runpy
import sys
import time

profilers = ctypes.CDLL(sys.argv[1])
profilers.profiler_load()
profilers.profiler_start()
while time.process_time() < float(sys.argv[3]):
    runpy.run_path(sys.argv[2])
profilers.profiler_stop()
