package dev.stackbeat.benchmark;

import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** One benchmark's way through warm-up, measured runs and the profiled run. */
final class Measurement {
    private static final double SHORTEST_PROFILE_NS = 1e9;
    private static final int PROFILE_RATE_HZ = 1000;

    private final Loop loop;
    private final long startNs = System.nanoTime();
    private final Warmup warmup = new Warmup();
    private final List<Double> runs = new ArrayList<>();
    private final List<Object> profiles = new ArrayList<>();
    private Statistics times;
    private long profiledIterations;

    Measurement(Loop loop) {
        this.loop = loop;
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

    void time(int maxWarmupMs, int runCount) throws Exception {
        // Earlier benchmarks' garbage is not this one's cost.
        System.gc();
        do {
            warmup.add(loop.time(warmup.batch()));
        } while (!warmup.hasSettled() && warmup.elapsedNs < maxWarmupMs * 1e6);
        while (runs.size() < runCount) {
            runs.add(loop.time(warmup.batch()));
        }
        times = new Statistics(runs);
    }

    boolean hasTimes() {
        return times != null;
    }

    /** A power of ten, so that two builds of about the same speed do the same work. */
    long roundIterations() {
        long iterations = 1;
        while (iterations * Math.max(times.median, 1) < SHORTEST_PROFILE_NS) {
            iterations *= 10;
        }
        return iterations;
    }

    void profile(long iterations, File file) throws Exception {
        ProfilingSession session = SamplingProfiler.builder().rateHz(PROFILE_RATE_HZ).file(file).start();
        try {
            // In batches as before, so that the same compiled code runs.
            for (long left = iterations; left > 0; left -= warmup.batch()) {
                loop.run(Math.min(left, warmup.batch()));
            }
        } finally {
            session.close();
        }
        profiledIterations = iterations;
        profiles.add(Json.object("type", "StackSamplingTrace", "label", "Stackbeat trace", "filename", file.getName()));
    }

    String summary() {
        return String.format(Locale.ROOT, "%,.1f ns (%,.1f to %,.1f), %,d iterations profiled%s", times.median,
                times.minimum, times.maximum, profiledIterations, warmup.hasSettled() ? "" : "; the times did not settle");
    }

    Map<String, Object> toJson(String className, String name) {
        Map<String, Object> timeNs = Json.object(
                "minimum", times.minimum,
                "maximum", times.maximum,
                "median", times.median,
                "coefficientOfVariation", times.coefficientOfVariation,
                "runs", runs);
        return Json.object(
                "name", name,
                "params", Json.object(),
                "className", className,
                "totalRunTimeNs", System.nanoTime() - startNs,
                "metrics", Json.object("timeNs", timeNs),
                "sampledMetrics", Json.object(),
                "warmupIterations", asInt(warmup.iterations),
                "repeatIterations", asInt(warmup.batch()),
                "thermalThrottleSleepSeconds", 0,
                "profilerOutputs", profiles,
                "warmupSettled", warmup.hasSettled(),
                "profiledIterations", profiledIterations);
    }

    /** androidx.benchmark's readers refuse more. */
    private static long asInt(long count) {
        return Math.min(count, Integer.MAX_VALUE);
    }
}
