package dev.stackbeat.benchmark;

import java.util.ArrayList;
import java.util.List;

/**
 * Sizes batches of iterations, and tells from their times when these have settled. Level times prove
 * little alone: code runs evenly in one tier of the JIT until the next replaces it. So the batches
 * that follow the warm-up must hold its level too.
 */
final class Warmup {
    /** Long beside the clock's cost, and short enough that most batches are not disturbed. */
    private static final double BATCH_NS = 10e6;
    private static final double SHORTEST_NS = 500e6;
    private static final int FEWEST_BATCHES = 8;
    private static final double LEVEL_RATIO = 1.03;
    private static final double RUNS_RATIO = 1.1;
    /** Wider, since the median of a few batches is noisier. */
    private static final double PART_RATIO = 1.25;
    private static final int PARTS = 5;
    /** The fewest whose median one stall cannot move. */
    private static final int FEWEST_IN_PART = 3;

    private final List<Batch> batches = new ArrayList<>();
    private long batchSize = 1;
    long iterations;
    double elapsedNs;

    /** The iterations of the next batch. */
    long batchSize() {
        return batchSize;
    }

    void add(Batch batch) {
        batches.add(batch);
        iterations += batch.iterations;
        elapsedNs += batch.elapsedNs;
        double paceNs = Batch.paceNs(recent(0, Math.min(batches.size(), FEWEST_IN_PART)));
        // A coarse clock can read a short batch as no time at all.
        batchSize = (long) Math.max(1, Math.min(BATCH_NS / paceNs, batch.iterations * 4.0));
    }

    /** The last quarter of the batches is like the quarter before. The longer it takes, the finer the test. */
    boolean isLevel() {
        if (elapsedNs < SHORTEST_NS || batches.size() < FEWEST_BATCHES) {
            return false;
        }
        int quarter = batches.size() / 4;
        return areWithin(LEVEL_RATIO, recent(0, quarter), recent(quarter, quarter));
    }

    /** The warm-up is level, and the runs after it hold that level as a whole and in each part. */
    boolean isConfirmedBy(List<Batch> runs) {
        if (!isLevel() || !areWithin(RUNS_RATIO, recent(0, batches.size() / 4), runs)) {
            return false;
        }
        int count = runs.size();
        int parts = Math.min(PARTS, count / FEWEST_IN_PART);
        for (int part = 0; part < parts; part++) {
            if (!areWithin(PART_RATIO, runs, runs.subList(count * part / parts, count * (part + 1) / parts))) {
                return false;
            }
        }
        return true;
    }

    /** The last part of the later batches has left the runs' level. Too few batches show nothing. */
    static boolean hasMoved(List<Batch> runs, List<Batch> later) {
        int count = later.size();
        int last = Math.max(FEWEST_IN_PART, count / PARTS);
        return count >= last && !areWithin(PART_RATIO, runs, later.subList(count - last, count));
    }

    private List<Batch> recent(int skipped, int count) {
        int end = batches.size() - skipped;
        return batches.subList(end - count, end);
    }

    private static boolean areWithin(double ratio, List<Batch> some, List<Batch> others) {
        double one = Batch.operationTimes(some).median;
        double other = Batch.operationTimes(others).median;
        return Math.max(one, other) <= ratio * Math.min(one, other);
    }
}
