package dev.stackbeat.benchmark;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** What an iteration allocates. It is counted in runs of its own, since counting would spoil the times. */
final class Allocations {
    /** Enough for the median to leave out what the runtime allocates once, as when it compiles. */
    private static final int MOST_RUNS = 5;

    /** By their names in the results. Empty if the allocations are unknown. */
    final Map<String, Statistics> metrics;
    /** Null if the allocations are known. */
    final String whyUnknown;

    private Allocations(Map<String, Statistics> metrics, String whyUnknown) {
        this.metrics = metrics;
        this.whyUnknown = whyUnknown;
    }

    static Allocations unknown(String why) {
        return new Allocations(Collections.emptyMap(), why);
    }

    static Allocations count(Loop loop, long batchSize, int timedRuns) throws Exception {
        AllocationCounting counting;
        try {
            counting = new AllocationCounting();
        } catch (ReflectiveOperationException | RuntimeException | LinkageError absent) {
            return unknown("the runtime offers no counter: " + (absent.getCause() != null ? absent.getCause() : absent));
        }
        try {
            Map<String, Statistics> metrics = new LinkedHashMap<>();
            for (AllocationMeter meter : counting.meters) {
                meter.calibrate();
                List<Double> runs = new ArrayList<>();
                while (runs.size() < Math.min(timedRuns, MOST_RUNS)) {
                    boolean wasCounting = meter.isCounting();
                    runs.add((double) loop.run(batchSize, meter) / batchSize);
                    if (!wasCounting || !meter.isCounting()) {
                        return unknown("the runtime does not count them for this thread");
                    }
                }
                metrics.put(meter.metric, new Statistics(runs));
            }
            return new Allocations(metrics, null);
        } finally {
            counting.stop();
        }
    }

    String summary() {
        if (whyUnknown != null) {
            return "allocations unknown (" + whyUnknown + ")";
        }
        Statistics bytes = metrics.get(AllocationCounting.BYTES);
        String least = format(bytes.minimum);
        String most = format(bytes.maximum);
        return format(bytes.median) + " B allocated" + (least.equals(most) ? "" : " (" + least + " to " + most + ")");
    }

    /** A rare allocation must not be rounded to none. */
    private static String format(double bytes) {
        return String.format(Locale.ROOT, bytes > 0 && bytes < 1 ? "%.1g" : "%,.0f", bytes);
    }
}
