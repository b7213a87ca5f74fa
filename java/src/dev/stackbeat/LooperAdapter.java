package dev.stackbeat;

/**
 * Makes each message of an Android {@code Looper} a unit of work for {@link HangCapture}.
 *
 * <pre>{@code
 * Looper.getMainLooper().setMessageLogging(new LooperAdapter(200)::println);
 * }</pre>
 */
public final class LooperAdapter {
    private final int deadlineMs;
    private final boolean hasLibrary;

    /**
     * Makes an adapter, which any number of loopers can share.
     *
     * @param deadlineMs after which a message is a hang; from 1
     */
    public LooperAdapter(int deadlineMs) {
        this.deadlineMs = Arguments.inRange("the deadline in ms", deadlineMs, 1, Integer.MAX_VALUE);
        hasLibrary = NativeLibrary.isAvailable();
    }

    /**
     * Has the shape of {@code android.util.Printer}.
     *
     * @param line what the looper logs, on its own thread, before and after each message; any other is
     *     ignored
     */
    public void println(String line) {
        if (line == null || !hasLibrary) {
            return;
        }
        if (line.startsWith(">>>>> Dispatching")) {
            Native.beginWork(deadlineMs);
        } else if (line.startsWith("<<<<< Finished")) {
            Native.endWork();
        }
    }
}
