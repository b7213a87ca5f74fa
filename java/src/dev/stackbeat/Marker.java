package dev.stackbeat;

/**
 * Named instants and spans on a thread's timeline. An instance is a span. A name has 1 to 256 bytes
 * of UTF-8. Markers do nothing while profiling is off.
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

    private static byte[] checked(String name) {
        byte[] bytes = Native.utf8(Native.checkedText(name));
        Arguments.inRange("the bytes in a marker's name", bytes.length, 1, 256);
        return bytes;
    }

    /**
     * Marks this moment on the calling thread.
     *
     * @param name what happened
     */
    public static void mark(String name) {
        byte[] bytes = checked(name);
        if (NativeLibrary.isAvailable()) {
            Native.mark(bytes, INSTANT);
        }
    }

    /**
     * Begins a span.
     *
     * @param name what is happening
     * @return what to close at its end
     */
    public static Marker span(String name) {
        return new Marker(checked(name));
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
