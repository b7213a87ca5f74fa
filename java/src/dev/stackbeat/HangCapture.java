package dev.stackbeat;

import java.io.File;
import java.io.IOException;

/**
 * How to capture hangs, and the calls that mark units of work.
 * {@link ProfilingSession#attach(HangCapture)} checks the limits.
 */
public final class HangCapture {
    /** Hears of captures, on the thread {@code stackbeat-events}. */
    public interface Listener {
        /**
         * A trace has been saved.
         *
         * @param hang what happened, and where the trace is
         */
        void onCapture(Hang hang);
    }

    private final String folder;
    private long historyMs = Native.DEFAULT;
    private long maxWaitMs = Native.DEFAULT;
    private long minGapMs = Native.DEFAULT;
    private long maxBytes = Native.DEFAULT;
    private Listener listener;

    /**
     * Sets up the defaults.
     *
     * @param folder made if it is missing; files that hang capture did not write are left alone
     */
    public HangCapture(File folder) {
        this.folder = Native.checkedPath(folder);
    }

    /**
     * Begins a unit of work on the calling thread, such as a frame or a message, in place of any that
     * is under way. It allocates nothing, and does nothing while hangs are not captured.
     *
     * <p>A virtual thread's units are not watched, since its carrier goes on to other work while it
     * waits. A note in the trace says so.
     *
     * @param deadlineMs after which it is a hang; less than 1 counts as 1
     */
    public static void beginWork(int deadlineMs) {
        if (!NativeLibrary.isAvailable()) {
            return;
        }
        if (VirtualThreads.currentId() == 0) {
            Native.beginWork(deadlineMs);
        } else {
            Native.noteVirtualWork();
        }
    }

    /** Ends the calling thread's unit of work, if it has one. */
    public static void endWork() {
        if (NativeLibrary.isAvailable() && VirtualThreads.currentId() == 0) {
            Native.endWork();
        }
    }

    /**
     * Sets how much time before the missed deadline a trace includes. The default is 10 s.
     *
     * @param ms from 100
     * @return this
     */
    public HangCapture historyMs(long ms) {
        historyMs = ms;
        return this;
    }

    /**
     * Sets how long a hang is sampled before its trace is saved, if it has not ended. The default is 2 s.
     *
     * @param ms from 10
     * @return this
     */
    public HangCapture maxWaitMs(long ms) {
        maxWaitMs = ms;
        return this;
    }

    /**
     * Sets the least time from one capture to the next. The default is a minute.
     *
     * @param ms from 1
     * @return this
     */
    public HangCapture minGapMs(long ms) {
        minGapMs = ms;
        return this;
    }

    /**
     * Limits all captures together. The default is 32 MiB. The oldest are deleted, but never the newest.
     *
     * @param bytes from 65,536
     * @return this
     */
    public HangCapture maxBytes(long bytes) {
        maxBytes = bytes;
        return this;
    }

    /**
     * Sets who is told of each capture.
     *
     * @param listener or null
     * @return this
     */
    public HangCapture onCapture(Listener listener) {
        this.listener = listener;
        return this;
    }

    /** Returns the buffer's number. */
    long attach() throws IOException {
        Listener told = listener;
        long number = told == null ? 0 : Events.register((file, numbers) -> told.onCapture(new Hang(file, numbers)));
        return Native.attachHangCapture(Native.pathBytes(folder), historyMs, maxWaitMs, minGapMs, maxBytes, number);
    }
}
