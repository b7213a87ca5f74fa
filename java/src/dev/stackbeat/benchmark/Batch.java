package dev.stackbeat.benchmark;

import java.util.ArrayList;
import java.util.List;

/** Iterations that were timed together. */
final class Batch {
    final long iterations;
    /** The operation's own time in each iteration. */
    final double operationNs;
    /** The time of the whole batch, with its set-up steps. */
    final long elapsedNs;

    private Batch(long iterations, long measuredNs, long elapsedNs) {
        this.iterations = iterations;
        this.operationNs = (double) measuredNs / iterations;
        this.elapsedNs = elapsedNs;
    }

    static Batch time(Loop loop, long iterations, Meter clock) throws Exception {
        long start = clock.read();
        long measuredNs = loop.run(iterations, clock);
        return new Batch(iterations, measuredNs, clock.since(start));
    }

    static Statistics operationTimes(List<Batch> batches) {
        List<Double> times = new ArrayList<>();
        for (Batch batch : batches) {
            times.add(batch.operationNs);
        }
        return new Statistics(times);
    }

    /** The median time that an iteration takes with its set-up. */
    static double paceNs(List<Batch> batches) {
        List<Double> times = new ArrayList<>();
        for (Batch batch : batches) {
            times.add((double) batch.elapsedNs / batch.iterations);
        }
        return new Statistics(times).median;
    }

    static long totalNs(List<Batch> batches) {
        long total = 0;
        for (Batch batch : batches) {
            total += batch.elapsedNs;
        }
        return total;
    }
}
