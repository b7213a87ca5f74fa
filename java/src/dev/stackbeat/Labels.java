package dev.stackbeat;

import java.util.concurrent.atomic.AtomicLong;

/**
 * Key-value labels, which a thread sets and its samples carry. An instance is a set that is ready
 * to {@link #apply()}. None of this needs a running profiler.
 *
 * <p>No call throws. A key is cut at 64 bytes of UTF-8 and a value at 256, between characters. A
 * label is dropped if its key is empty, either part is null, its set has 16 already, or 8,192 distinct
 * sets are open or applied. Both count as {@code dropped_labels}. A NUL becomes U+FFFD.
 *
 * <p>A virtual thread has labels of its own, which follow it from carrier to carrier.
 */
public final class Labels implements AutoCloseable {
    private static final long CLOSED = -1;
    private static final long NO_LIBRARY = -2;

    private final AtomicLong number;

    private Labels(long number) {
        this.number = new AtomicLong(number);
    }

    /**
     * Makes a set.
     *
     * @param keysAndValues a key, its value, the next key, and so on
     * @return the set; close it unless it is kept for good
     */
    public static Labels of(String... keysAndValues) {
        if (!NativeLibrary.isAvailable()) {
            return new Labels(NO_LIBRARY);
        }
        VirtualThreads.forgetSomeEnded();
        StringBuilder list = new StringBuilder();
        for (int i = 0; keysAndValues != null && i < keysAndValues.length; i += 2) {
            String value = i + 1 < keysAndValues.length ? keysAndValues[i + 1] : null;
            // An empty key has the label dropped and counted.
            String key = value == null ? "" : keysAndValues[i];
            list.append(Native.bounded(key)).append('\0').append(Native.bounded(value)).append('\0');
        }
        return new Labels(Native.newLabels(Native.utf8(list.toString())));
    }

    /**
     * Makes a set of the calling thread's labels, to put back later or to hand to another thread.
     *
     * @return the set, to be closed
     */
    public static Labels current() {
        if (!NativeLibrary.isAvailable()) {
            return new Labels(NO_LIBRARY);
        }
        return new Labels(Native.currentLabels(VirtualThreads.currentId()));
    }

    /**
     * Sets one label of the calling thread, and keeps its others.
     *
     * @param key such as "request"
     * @param value which may be new every time; null also removes the old one
     */
    public static void set(String key, String value) {
        if (!NativeLibrary.isAvailable()) {
            return;
        }
        if (value == null) {
            Native.countDroppedLabel();
            remove(key);
        } else {
            VirtualThreads.forgetSomeEnded();
            byte[] keyBytes = Native.utf8(Native.bounded(key));
            byte[] valueBytes = Native.utf8(Native.bounded(value));
            VirtualThreads.watchIf(Native.setLabel(VirtualThreads.currentId(), keyBytes, valueBytes));
        }
    }

    /**
     * Removes one label of the calling thread, if it has it.
     *
     * @param key the label's
     */
    public static void remove(String key) {
        if (NativeLibrary.isAvailable()) {
            Native.removeLabel(VirtualThreads.currentId(), Native.utf8(Native.bounded(key)));
        }
    }

    /** Removes all labels of the calling thread. */
    public static void clear() {
        if (NativeLibrary.isAvailable()) {
            Native.applyLabels(VirtualThreads.currentId(), 0);
        }
    }

    /**
     * Replaces all of the calling thread's labels with these. It allocates nothing, but for a
     * virtual thread's first labels. A closed set leaves the thread with none, and counts as a dropped
     * label.
     */
    public void apply() {
        long open = number.get();
        if (open == CLOSED && NativeLibrary.isAvailable()) {
            Native.countDroppedLabel();
            clear();
        } else if (open != CLOSED && open != NO_LIBRARY) {
            VirtualThreads.watchIf(Native.applyLabels(VirtualThreads.currentId(), open));
        }
    }

    /** Frees the set. Threads that have applied it keep it. */
    @Override
    public void close() {
        long open = number.getAndSet(CLOSED);
        if (open != CLOSED && open != NO_LIBRARY) {
            Native.freeLabels(open);
        }
    }
}
