package dev.stackbeat;

import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** How many samples a session has logged, and what it has lost. */
public final class Counters {
    private final Map<String, Long> lost = new LinkedHashMap<>();
    private final long samples;

    Counters(List<String> namesAndValues) {
        for (int i = 0; i < namesAndValues.size(); i += 2) {
            lost.put(namesAndValues.get(i), Long.valueOf(namesAndValues.get(i + 1)));
        }
        samples = count("samples");
        lost.remove("samples");
    }

    /** There are no counters without the native library. */
    private long count(String name) {
        return lost.containsKey(name) ? lost.get(name) : 0;
    }

    /**
     * Counts samples.
     *
     * @return those that the logger has drained
     */
    public long getSamples() {
        return samples;
    }

    /**
     * Counts stacks that were dropped.
     *
     * @return those that found no free slot
     */
    public long getSlotMisses() {
        return count("slot_misses");
    }

    /**
     * Counts walks that faulted.
     *
     * @return those that a bad read ended
     */
    public long getFaults() {
        return count("faults");
    }

    /**
     * Counts stacks that were too deep.
     *
     * @return those cut at the depth limit
     */
    public long getStackOverflows() {
        return count("stack_overflows");
    }

    /**
     * Gives every loss counter.
     *
     * @return the counts, by the names that {@code stackbeat info --json} uses
     */
    public Map<String, Long> getLost() {
        return Collections.unmodifiableMap(lost);
    }

    @Override
    public String toString() {
        return samples + " samples, lost " + lost;
    }
}
