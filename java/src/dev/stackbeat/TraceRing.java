package dev.stackbeat;

import java.io.File;
import java.io.IOException;

/** The flight recorder: keeps the newest part of a trace, in native memory or in a file. */
public final class TraceRing implements AutoCloseable {
    private static final long NO_LIBRARY = 0;

    final long number;

    /**
     * Makes an empty ring. Memory is taken as it fills.
     *
     * @param bytes its size; at least 65,536, and 128 for each frame of the greatest depth
     */
    public TraceRing(int bytes) {
        Arguments.inRange("the ring's size", bytes, 65536, Integer.MAX_VALUE);
        number = NativeLibrary.isAvailable() ? Native.newRing(bytes) : NO_LIBRARY;
    }

    /**
     * Opens a ring in a file, which outlives a crash or a kill. It holds the last run's trace
     * until it is attached, so save that first if it {@link #wasInterrupted()}.
     *
     * <p>The first such ring wraps the default handler of uncaught exceptions, and the main thread's.
     *
     * @param file made if it is missing
     * @param bytes the file's size, with the same limits
     * @throws IOException if the file is of another kind, has a damaged header or is held by a live
     *     process, in which cases it is left as it is; or if it cannot be written
     */
    public TraceRing(File file, int bytes) throws IOException {
        Arguments.inRange("the ring's size", bytes, 65536, Integer.MAX_VALUE);
        byte[] path = Native.pathBytes(Native.checkedPath(file));
        number = NativeLibrary.isAvailable() ? Native.openRing(path, bytes) : NO_LIBRARY;
        if (number != NO_LIBRARY) {
            Crashes.watch();
        }
    }

    /**
     * Also forgets what is older than this. It may keep an eighth more, and keeps less if it is full.
     *
     * @param ms from 100
     * @return this
     */
    public TraceRing keepLastMs(long ms) {
        if (number != NO_LIBRARY) {
            Native.keepLast(number, ms);
        }
        return this;
    }

    /**
     * Tells whether there is something to recover.
     *
     * @return whether the file, when opened, held the trace of a run that was killed, crashed or
     *     ended with an uncaught exception
     */
    public boolean wasInterrupted() {
        return number != NO_LIBRARY && Native.wasInterrupted(number);
    }

    /**
     * Dumps the contents up to this moment as an ordinary trace, during profiling or after it.
     *
     * @param file where to write; an earlier trace is replaced only by a whole one, and any other file is refused
     * @throws IOException if the file cannot be written, or the native library cannot be loaded
     */
    public void writeTo(File file) throws IOException {
        NativeLibrary.require();
        Native.saveRing(number, Native.pathBytes(Native.checkedPath(file)));
    }

    /** Frees the memory and lets go of the file, once the ring is no longer attached. */
    @Override
    public void close() {
        if (number != NO_LIBRARY) {
            Native.freeRing(number);
        }
    }
}
