package dev.stackbeat;

import java.util.concurrent.atomic.AtomicLong;

/**
 * Key-value labels, which a thread sets and its samples carry. An instance is a set that is ready
 * to {@link #apply()}. None of this needs a running profiler.
 *
 * <p>A thread has up to 16 labels, with keys of 1 to 64 bytes of UTF-8 and values of up to 256;
 * more is an {@link IllegalArgumentException}. Up to 8,192 distinct sets can be open or applied at
 * once. Labels belong to the kernel's thread, so a virtual thread sets those of its carrier.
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
        Arguments.check(keysAndValues != null && keysAndValues.length % 2 == 0, "each key needs a value");
        StringBuilder list = new StringBuilder();
        for (String text : keysAndValues) {
            list.append(Native.checkedText(text)).append('\0');
        }
        return new Labels(NativeLibrary.isAvailable() ? Native.newLabels(Native.utf8(list.toString())) : NO_LIBRARY);
    }

    /**
     * Makes a set of the calling thread's labels, to put back later or to hand to another thread.
     *
     * @return the set, to be closed
     */
    public static Labels current() {
        return new Labels(NativeLibrary.isAvailable() ? Native.currentLabels() : NO_LIBRARY);
    }

    /**
     * Sets one label of the calling thread, and keeps its others.
     *
     * @param key such as "request"
     * @param value which may be new every time
     */
    public static void set(String key, String value) {
        if (NativeLibrary.isAvailable()) {
            Native.setLabel(Native.utf8(Native.checkedText(key)), Native.utf8(Native.checkedText(value)));
        }
    }

    /**
     * Removes one label of the calling thread, if it has it.
     *
     * @param key the label's
     */
    public static void remove(String key) {
        if (NativeLibrary.isAvailable()) {
            Native.removeLabel(Native.utf8(Native.checkedText(key)));
        }
    }

    /** Removes all labels of the calling thread. */
    public static void clear() {
        if (NativeLibrary.isAvailable()) {
            Native.applyLabels(0);
        }
    }

    /** Replaces all of the calling thread's labels with these. It allocates nothing. */
    public void apply() {
        long open = number.get();
        if (open == CLOSED) {
            throw new IllegalStateException("the labels are closed");
        }
        if (open != NO_LIBRARY) {
            Native.applyLabels(open);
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
