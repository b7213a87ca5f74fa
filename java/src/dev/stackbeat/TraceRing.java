package dev.stackbeat;

import java.io.File;
import java.io.IOException;

/** Keeps the newest part of a trace in native memory. */
public final class TraceRing implements AutoCloseable {
    final long number;

    /**
     * Makes an empty ring. Memory is taken as it fills.
     *
     * @param bytes about how much to keep; at least 65,536
     */
    public TraceRing(int bytes) {
        Arguments.inRange("the ring's size", bytes, 65536, Integer.MAX_VALUE);
        NativeLibrary.load();
        number = Native.newRing(bytes);
    }

    /**
     * Saves the contents as a whole trace, during profiling or after it.
     *
     * @param file where to write; an earlier file is replaced only by a whole trace
     * @throws IOException if the file cannot be written
     */
    public void writeTo(File file) throws IOException {
        Native.saveRing(number, Native.pathBytes(Native.checkedPath(file)));
    }

    /** Frees the memory, once the ring is no longer attached. */
    @Override
    public void close() {
        Native.freeRing(number);
    }
}
