package dev.stackbeat;

/**
 * Named instants and spans on a thread's timeline. An instance is a span. Markers do nothing unless
 * a profiler runs, or the program runs under {@code stackbeat record}.
 *
 * <p>No call throws. A name is cut at 256 bytes of UTF-8, and a marker with a null or empty one is
 * dropped. Both count as {@code dropped_markers}. A NUL becomes U+FFFD.
 */
public final class Marker implements AutoCloseable {
    private static final long INSTANT = -1;

    private final byte[] name;
    private final long startNs;
    private boolean ended;

    private Marker(byte[] name) {
        this.name = name;
        ended = !NativeLibrary.isAvailable();
        startNs = ended ? 0 : Native.now();
    }

    /**
     * Marks this moment on the calling thread.
     *
     * @param name what happened
     */
    public static void mark(String name) {
        if (NativeLibrary.isAvailable()) {
            Native.mark(Native.utf8(Native.bounded(name)), INSTANT);
        }
    }

    /**
     * Begins a span.
     *
     * @param name what is happening
     * @return what to close at its end
     */
    public static Marker span(String name) {
        return new Marker(Native.utf8(Native.bounded(name)));
    }

    /** Ends the span, unless that has been done. It goes to the calling thread. */
    @Override
    public synchronized void close() {
        if (!ended) {
            ended = true;
            Native.mark(name, startNs);
        }
    }
}
