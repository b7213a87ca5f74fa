package dev.stackbeat;

import java.io.File;
import java.util.List;

/** A unit of work that outlasted its deadline. */
public final class Hang {
    private final File file;
    private final int tid;
    private final long durationMs;
    private final boolean ended;
    private final long skipped;

    Hang(File file, List<String> numbers) {
        this.file = file;
        tid = Integer.parseInt(numbers.get(0));
        durationMs = Long.parseLong(numbers.get(1));
        ended = numbers.get(2).equals("1");
        skipped = Long.parseLong(numbers.get(3));
    }

    /**
     * Gives the trace.
     *
     * @return a file that the listener may move or delete
     */
    public File getFile() {
        return file;
    }

    /**
     * Gives the thread that hung first. Others that hung meanwhile are in the same trace.
     *
     * @return what {@link SamplingProfiler#currentTid()} gives on it
     */
    public int getTid() {
        return tid;
    }

    /**
     * Tells how long the unit had lasted.
     *
     * @return the time until it was last seen under way
     */
    public long getDurationMs() {
        return durationMs;
    }

    /**
     * Tells whether the thread got on.
     *
     * @return whether the unit ended before the trace was saved
     */
    public boolean hasEnded() {
        return ended;
    }

    /**
     * Counts what the limit on the rate left out.
     *
     * @return the hangs that were not captured since the last that was
     */
    public long getSkipped() {
        return skipped;
    }
}
