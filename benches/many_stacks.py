#!/usr/bin/env python3
"""many_stacks.py SAMPLES THREADS FILE writes a trace in which nearly every stack is a new one."""

import random
import struct
import sys
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

SESSION, PROCESS, THREAD, NAME, FOREIGN_FRAME, NODES, SAMPLE, END = 1, 2, 3, 6, 8, 9, 10, 14
FUNCTIONS, DEPTH, MILLISECOND = 64, 12, 1_000_000
OWN_TRACER, ONE_CPU_STACK = 8, 1 << 2


def field(value: int | bytes) -> bytes:
    if isinstance(value, bytes):
        return field(len(value)) + value
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + field(value >> 7)


def record(tag: int, *values: int | bytes) -> bytes:
    return field(tag) + field(b"".join(map(field, values)))


def records(samples: int, threads: int) -> Iterator[bytes]:
    yield record(SESSION, 0, 0, MILLISECOND, 1, 0, b"x86_64", b"auto")
    yield record(PROCESS, 1, 100, 1, 0, b"many_stacks")
    for thread in range(1, threads + 1):
        yield record(THREAD, thread, 1, 100 + thread, b"thread %d" % thread)
    functions = range(1, FUNCTIONS + 1)
    for function in functions:
        yield record(NAME, function, b"", b"function_%d" % function)
        yield record(FOREIGN_FRAME, function, OWN_TRACER, function, function)
    choose = random.Random(0).choices
    for sample in range(samples):
        first, thread = 1 + sample * DEPTH, 1 + sample % threads
        yield record(NODES, first, 0, DEPTH, *choose(functions, k=DEPTH))
        yield record(
            SAMPLE, 2 * MILLISECOND, thread, MILLISECOND, ONE_CPU_STACK, 0, first + DEPTH - 1
        )
    yield record(END, 0)


def main() -> None:
    remaining = records(int(sys.argv[1]), int(sys.argv[2]))
    with Path(sys.argv[3]).open("wb") as file:
        file.write(b"\x89STACKBEAT\r\n" + struct.pack("<I", 1))
        while payload := b"".join(islice(remaining, 50_000)):
            header = struct.pack("<4sII", b"\xffSBc", len(payload), zlib.crc32(payload))
            file.write(header + struct.pack("<I", zlib.crc32(header)) + payload)


if __name__ == "__main__":
    main()
