package dev.stackbeat.benchmark;

import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.Callable;

/**
 * Measures small pieces of code. Each is warmed up until its times settle, timed with the profiler
 * off, and then run to count its allocations and to profile it. The results go to
 * {@code benchmarkData.json}, in androidx.benchmark's shape, with the traces beside it. All instances
 * for one folder in one process share that file.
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
    private Parameters parameters = Parameters.NONE;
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
     * Like {@link #measure(String, Callable)}, without the cost of boxing a number.
     *
     * @param name unique among the owner's benchmarks
     * @param operation its result is kept from the optimiser
     * @throws IOException if the results cannot be saved
     */
    public void measureLong(String name, LongOperation operation) throws IOException {
        check(operation != null, "the operation is null");
        measureLoop(name, Loop.ofLong(operation));
    }

    /**
     * Like {@link #measure(String, Callable)}, with a set-up step before each call of the operation.
     * The step's time and allocations do not count. The clock is read around each call, which adds
     * some tens of nanoseconds to its time.
     *
     * @param <T> the input
     * @param name unique among the owner's benchmarks
     * @param setUp makes or resets the input
     * @param operation its result is kept from the optimiser
     * @throws IOException if the results cannot be saved
     */
    public <T> void measure(String name, Callable<? extends T> setUp, InputOperation<T> operation) throws IOException {
        check(setUp != null, "the set-up is null");
        check(operation != null, "the operation is null");
        measureLoop(name, Loop.of(setUp, operation));
    }

    /**
     * Like {@link #measure(String, Callable, InputOperation)}, without the cost of boxing a number.
     *
     * @param <T> the input
     * @param name unique among the owner's benchmarks
     * @param setUp makes or resets the input
     * @param operation its result is kept from the optimiser
     * @throws IOException if the results cannot be saved
     */
    public <T> void measureLong(String name, Callable<? extends T> setUp, LongInputOperation<T> operation) throws IOException {
        check(setUp != null, "the set-up is null");
        check(operation != null, "the operation is null");
        measureLoop(name, Loop.ofLong(setUp, operation));
    }

    /**
     * Runs benchmarks once for each value of a parameter. Those that the body measures have the value
     * in their names, as in {@code sort[size=10]}. Nest calls for every combination of several
     * parameters. If the body throws, that is a failure like an operation's, and the other values run.
     *
     * @param <T> the parameter's type
     * @param parameter its name
     * @param values at least one, each with a different {@code toString}
     * @param body prepares for a value, which is not timed, and calls {@code measure}
     * @throws IOException if the results cannot be saved
     */
    public <T> void forEach(String parameter, Iterable<? extends T> values, ParameterizedBenchmarks<T> body) throws IOException {
        check(parameter != null && !parameter.isEmpty(), "a parameter needs a name");
        check(!parameters.values.containsKey(parameter), "an enclosing forEach has the parameter \"" + parameter + "\" already");
        check(body != null, "the body is null");
        checkOpen();
        Parameters outer = parameters;
        for (Map.Entry<String, T> value : Benchmarks.<T>byText(parameter, values).entrySet()) {
            parameters = outer.with(parameter, value.getKey());
            try {
                body.measure(value.getValue());
            } catch (Throwable failure) {
                report(parameters.fullName(""), failure);
                results.save();
            } finally {
                parameters = outer;
            }
        }
    }

    private static <T> Map<String, T> byText(String parameter, Iterable<? extends T> values) {
        String subject = "the parameter \"" + parameter + "\"";
        check(values != null, "the values of " + subject + " are null");
        Map<String, T> byText = new LinkedHashMap<>();
        for (T value : values) {
            String text = Parameters.textOf(value);
            check(!byText.containsKey(text), subject + " has two values that read \"" + text + "\"");
            byText.put(text, value);
        }
        check(!byText.isEmpty(), subject + " has no values");
        return byText;
    }

    private void checkOpen() {
        if (isClosed) {
            throw new IllegalStateException("the benchmarks are closed");
        }
    }

    private void measureLoop(String benchmark, Loop loop) throws IOException {
        check(benchmark != null && !benchmark.isEmpty(), "a benchmark needs a name");
        checkOpen();
        File trace = results.claim(className, benchmark, parameters);
        String name = parameters.fullName(benchmark);
        synchronized (TURN) {
            Measurement measurement = new Measurement(loop, Meter.CLOCK, maxWarmupMs, runs);
            try {
                run(measurement, trace);
            } catch (Throwable failure) {
                report(name, failure);
            }
            // Times stand even if the profile failed.
            if (measurement.hasTimes()) {
                results.addResult(measurement.toJson(className, name, parameters));
                System.out.println(printable(name) + ": " + measurement.summary());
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
        measurement.measure();
        long iterations = profiledIterations != null ? profiledIterations : measurement.roundIterations();
        if (iterations > 0) {
            measurement.profile(iterations, trace);
        }
    }

    /** Control characters are escaped, so that a result is one line and cannot steer the terminal. */
    private String printable(String name) {
        StringBuilder text = new StringBuilder(className).append('.');
        for (char unit : name.toCharArray()) {
            text.append(Character.isISOControl(unit) ? String.format(Locale.ROOT, "\\u%04x", (int) unit) : String.valueOf(unit));
        }
        return text.toString();
    }

    private void report(String name, Throwable failure) {
        System.err.println(printable(name) + " FAILED: " + failure);
        results.addFailure(className, name, parameters, failure);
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
