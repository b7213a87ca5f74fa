"""Moves the program headers of 64-bit ELF files into a new last segment, as patchelf and BOLT do."""

import struct
import sys
from pathlib import Path

HEADER = struct.Struct("<IIQQQQQQ")
LOAD, TABLE, READABLE, PAGE = 1, 6, 4, 1 << 16

for path in map(Path, sys.argv[1:]):
    data = bytearray(path.read_bytes())
    (start,), (count,) = struct.unpack_from("<Q", data, 32), struct.unpack_from("<H", data, 56)
    headers = list(HEADER.iter_unpack(data[start : start + count * HEADER.size]))
    data += bytes(-len(data) % PAGE)
    end = max(header[3] + header[6] for header in headers)
    offset, size = len(data), (count + 1) * HEADER.size
    address = offset + end + -end % PAGE
    place = (READABLE, offset, address, address, size, size)
    headers = [(TABLE, *place, 8) if header[0] == TABLE else header for header in headers]
    data += b"".join(HEADER.pack(*header) for header in [*headers, (LOAD, *place, PAGE)])
    struct.pack_into("<Q", data, 32, offset)
    struct.pack_into("<H", data, 56, count + 1)
    path.write_bytes(data)
