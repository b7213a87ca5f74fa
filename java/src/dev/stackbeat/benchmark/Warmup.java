package dev.stackbeat.benchmark;

import java.util.ArrayList;
import java.util.List;

/** Sizes batches of iterations, and tells from their times when these have settled. */
final class Warmup {
    /** Long beside the clock's cost, and short enough that most batches are not disturbed. */
    private static final double BATCH_NS = 10e6;
    private static final double SHORTEST_NS = 500e6;
    private static final int FEWEST_BATCHES = 8;
    private static final double TOLERANCE = 0.03;

    private final List<Double> times = new ArrayList<>();
    private long batch = 1;
    long iterations;
    double elapsedNs;

    /** The iterations of the next batch. */
    long batch() {
        return batch;
    }

    void add(double nsPerIteration) {
        times.add(nsPerIteration);
        iterations += batch;
        elapsedNs += nsPerIteration * batch;
        // A coarse clock can read a short batch as no time at all.
        batch = (long) Math.max(1, Math.min(BATCH_NS / recentMedian(0, Math.min(times.size(), 3)), batch * 4.0));
    }

    private double recentMedian(int skipped, int count) {
        int end = times.size() - skipped;
        return new Statistics(times.subList(end - count, end)).median;
    }

    /** The last quarter of the batches is like the quarter before. The longer it takes, the finer the test. */
    boolean hasSettled() {
        if (elapsedNs < SHORTEST_NS || times.size() < FEWEST_BATCHES) {
            return false;
        }
        int quarter = times.size() / 4;
        return Math.abs(recentMedian(0, quarter) / recentMedian(quarter, quarter) - 1) <= TOLERANCE;
    }
}
