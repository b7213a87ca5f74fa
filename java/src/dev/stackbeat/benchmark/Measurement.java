package dev.stackbeat.benchmark;

import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** One benchmark's way through warm-up, measured runs, counted allocations and the profiled run. */
final class Measurement {
    private static final double SHORTEST_PROFILE_NS = 1e9;
    private static final int PROFILE_RATE_HZ = 1000;

    private final Loop loop;
    private final Meter clock;
    private final double maxWarmupNs;
    private final int runCount;
    private final long startNs = System.nanoTime();
    private final Warmup warmup = new Warmup();
    private final List<Object> profiles = new ArrayList<>();
    /** Null until the benchmark has been timed. */
    private List<Batch> runs;
    private boolean isSettled;
    private Allocations allocations = Allocations.unknown("the benchmark failed while they were counted");
    private long profiledIterations;

    Measurement(Loop loop, Meter clock, int maxWarmupMs, int runCount) {
        this.loop = loop;
        this.clock = clock;
        this.maxWarmupNs = maxWarmupMs * 1e6;
        this.runCount = runCount;
    }

    /** Once the profiler has run, HotSpot notes which inlined method each new instruction is from. */
    static void prepareCompiler(File scratch) {
        try {
            SamplingProfiler.builder().file(scratch).start().close();
        } catch (IOException | IllegalStateException | LinkageError reportedByTheProfiledRun) {
            return;
        }
        scratch.delete();
    }

    void measure() throws Exception {
        // Earlier benchmarks' garbage is not this one's cost.
        System.gc();
        List<Batch> attempt = warmUpAndTime();
        while (!warmup.isConfirmedBy(attempt) && hasTimeToRepeat(attempt)) {
            countAsWarmup(attempt);
            attempt = warmUpAndTime();
        }
        runs = attempt;
        isSettled = warmup.isConfirmedBy(runs);
        allocations = Allocations.count(loop, batchSize(), runCount);
    }

    private List<Batch> warmUpAndTime() throws Exception {
        do {
            warmup.add(Batch.time(loop, warmup.batchSize(), clock));
        } while (!warmup.isLevel() && warmup.elapsedNs < maxWarmupNs);
        List<Batch> timed = new ArrayList<>();
        while (timed.size() < runCount) {
            timed.add(Batch.time(loop, warmup.batchSize(), clock));
        }
        return timed;
    }

    private boolean hasTimeToRepeat(List<Batch> rejected) {
        return warmup.elapsedNs + Batch.totalNs(rejected) < maxWarmupNs;
    }

    private void countAsWarmup(List<Batch> rejected) {
        for (Batch batch : rejected) {
            warmup.add(batch);
        }
    }

    private long batchSize() {
        return runs.get(0).iterations;
    }

    boolean hasTimes() {
        return runs != null;
    }

    /** A power of ten, so that two builds of about the same speed do the same work. */
    long roundIterations() {
        double paceNs = Math.max(Batch.paceNs(runs), 1);
        long iterations = 1;
        while (iterations * paceNs < SHORTEST_PROFILE_NS) {
            iterations *= 10;
        }
        return iterations;
    }

    /** Profiles the operation, and measures it anew if its times have moved by the profile's end. */
    void profile(long iterations, File file) throws Exception {
        List<Batch> profiled = new ArrayList<>();
        ProfilingSession session = SamplingProfiler.builder().rateHz(PROFILE_RATE_HZ).file(file).start();
        try {
            // In batches as before, so that the same compiled code runs.
            for (long left = iterations; left > 0; left -= batchSize()) {
                profiled.add(Batch.time(loop, Math.min(left, batchSize()), clock));
            }
        } finally {
            session.close();
        }
        profiledIterations = iterations;
        profiles.add(Json.object("type", "StackSamplingTrace", "label", "Stackbeat trace", "filename", file.getName()));
        if (Warmup.hasMoved(runs, profiled)) {
            isSettled = false;
            if (hasTimeToRepeat(runs)) {
                countAsWarmup(runs);
                measure();
            }
        }
    }

    String summary() {
        Statistics times = Batch.operationTimes(runs);
        return String.format(Locale.ROOT, "%,.1f ns (%,.1f to %,.1f), %s, %,d iterations profiled%s", times.median, times.minimum,
                times.maximum, allocations.summary(), profiledIterations, isSettled ? "" : "; the times did not settle");
    }

    Map<String, Object> toJson(String className, String name, Parameters parameters) {
        Map<String, Object> metrics = Json.object("timeNs", Batch.operationTimes(runs).toJson());
        for (Map.Entry<String, Statistics> metric : allocations.metrics.entrySet()) {
            metrics.put(metric.getKey(), metric.getValue().toJson());
        }
        Map<String, Object> result = Json.object(
                "name", name,
                "params", parameters.values,
                "className", className,
                "totalRunTimeNs", System.nanoTime() - startNs,
                "metrics", metrics,
                "sampledMetrics", Json.object(),
                "warmupIterations", asInt(warmup.iterations),
                "repeatIterations", asInt(batchSize()),
                "thermalThrottleSleepSeconds", 0,
                "profilerOutputs", profiles,
                "warmupSettled", isSettled,
                "profiledIterations", profiledIterations);
        if (allocations.whyUnknown != null) {
            result.put("allocationsUnknown", allocations.whyUnknown);
        }
        return result;
    }

    /** androidx.benchmark's readers refuse more. */
    private static long asInt(long count) {
        return Math.min(count, Integer.MAX_VALUE);
    }
}
