package dev.stackbeat.benchmark;

import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/**
 * Measures small pieces of code. Each is warmed up until its times settle, timed with the profiler
 * off, and then profiled. The results go to {@code benchmarkData.json}, in androidx.benchmark's
 * shape, with the traces beside it. All instances for one folder in one process share that file.
 *
 * <pre>{@code
 * try (Benchmarks benchmarks = new Benchmarks(ParserTest.class, folder)) {
 *     benchmarks.measure("parse", () -> parser.parse(text));
 * }
 * }</pre>
 *
 * <p>An instance is for one thread. Benchmarks of different threads take turns.
 */
public final class Benchmarks implements AutoCloseable {
    private static final Object TURN = new Object();

    private final String className;
    private final ResultFolder results;
    private final List<String> failedNames = new ArrayList<>();
    private final List<Throwable> failures = new ArrayList<>();
    private int maxWarmupMs = 8000;
    private int runs = 50;
    /** Null to choose for each benchmark. */
    private Long profiledIterations;
    private boolean isClosed;

    /**
     * Prepares to measure.
     *
     * @param owner the class under whose name the results are listed
     * @param folder where they go; it is made if need be, and an earlier process's results are replaced
     * @throws IOException if the folder cannot be made or written in, or another kind of file has the results' name
     */
    public Benchmarks(Class<?> owner, File folder) throws IOException {
        check(owner != null, "the class is null");
        check(folder != null, "the folder is null");
        className = owner.getName();
        results = ResultFolder.open(folder);
    }

    private static void check(boolean holds, String complaint) {
        if (!holds) {
            throw new IllegalArgumentException(complaint);
        }
    }

    /**
     * Limits the warm-up of later benchmarks. If their times have not settled by then, the result
     * says so. The default is 8,000.
     *
     * @param ms at least 1
     * @return this
     */
    public Benchmarks maxWarmupMs(int ms) {
        check(ms >= 1, "the warm-up must be at least 1 ms, not " + ms);
        maxWarmupMs = ms;
        return this;
    }

    /**
     * Sets how many runs are timed. Each takes about 10 ms, or one iteration. The default is 50.
     *
     * @param count from 1 to 100,000
     * @return this
     */
    public Benchmarks runs(int count) {
        check(count >= 1 && count <= 100_000, "the runs must be from 1 to 100,000, not " + count);
        runs = count;
        return this;
    }

    /**
     * Sets how many iterations are profiled. Two profiles can be compared only if this is the same
     * in both. The default is the least power of ten that takes a second.
     *
     * @param count 0 for no profile
     * @return this
     */
    public Benchmarks profiledIterations(long count) {
        check(count >= 0, "the profiled iterations must be 0 or more, not " + count);
        profiledIterations = count;
        return this;
    }

    /**
     * Measures an operation now, and saves the result. If it throws, that is printed and saved, and
     * this returns normally so that other benchmarks run; {@link #close} then throws.
     *
     * @param name unique among the owner's benchmarks
     * @param operation its result is kept from the optimiser, so it should depend on all of the work
     * @throws IOException if the results cannot be saved
     */
    public void measure(String name, Callable<?> operation) throws IOException {
        check(operation != null, "the operation is null");
        measureLoop(name, Loop.of(operation));
    }

    /**
     * Like {@link #measure}, without the cost of boxing a number.
     *
     * @param name unique among the owner's benchmarks
     * @param operation its result is kept from the optimiser
     * @throws IOException if the results cannot be saved
     */
    public void measureLong(String name, LongOperation operation) throws IOException {
        check(operation != null, "the operation is null");
        measureLoop(name, Loop.ofLong(operation));
    }

    private void measureLoop(String name, Loop loop) throws IOException {
        check(name != null && !name.isEmpty(), "a benchmark needs a name");
        if (isClosed) {
            throw new IllegalStateException("the benchmarks are closed");
        }
        File trace = results.claim(className, name);
        synchronized (TURN) {
            Measurement measurement = new Measurement(loop);
            try {
                run(measurement, trace);
            } catch (Throwable failure) {
                report(name, failure);
            }
            // Times stand even if the profile failed.
            if (measurement.hasTimes()) {
                results.addResult(measurement.toJson(className, name));
                System.out.println(className + "." + name + ": " + measurement.summary());
            }
            results.save();
        }
    }

    private void run(Measurement measurement, File trace) throws Exception {
        if (SamplingProfiler.getSession() != null) {
            throw new IllegalStateException("the profiler is on, which would slow the measured runs; stop it first");
        }
        if (profiledIterations == null || profiledIterations > 0) {
            Measurement.prepareCompiler(trace);
        }
        measurement.time(maxWarmupMs, runs);
        long iterations = profiledIterations != null ? profiledIterations : measurement.roundIterations();
        if (iterations > 0) {
            measurement.profile(iterations, trace);
        }
    }

    private void report(String name, Throwable failure) {
        System.err.println(className + "." + name + " FAILED: " + failure);
        results.addFailure(className, name, failure);
        failedNames.add(name);
        failures.add(failure);
        if (failure instanceof InterruptedException) {
            Thread.currentThread().interrupt();
        }
    }

    /**
     * Ends these benchmarks. Their results are saved already.
     *
     * @throws AssertionError the first time, if any failed. Its cause is the first failure, and the
     *     others are suppressed by it
     */
    @Override
    public void close() {
        boolean wasOpen = !isClosed;
        isClosed = true;
        if (wasOpen && !failures.isEmpty()) {
            AssertionError error = new AssertionError("benchmarks of " + className + " failed: " + failedNames, failures.get(0));
            for (Throwable other : failures.subList(1, failures.size())) {
                error.addSuppressed(other);
            }
            throw error;
        }
    }
}
