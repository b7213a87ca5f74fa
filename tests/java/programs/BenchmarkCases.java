package dev.stackbeat.benchmark;

import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.LockSupport;

/** The harness's scenarios, by name. */
public final class BenchmarkCases {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    private static long seed = 1;
    private static int steps = 1000;
    private static long callsWithProfiler;

    private BenchmarkCases() {}

    private static Benchmarks brief(Class<?> owner, String folder) throws IOException {
        return new Benchmarks(owner, new File(folder)).maxWarmupMs(20).runs(3).profiledIterations(7);
    }

    /** Pure, and with the same input each time: what a compiler likes to drop or hoist. */
    private static long mix(int count) {
        long x = seed;
        for (int i = 0; i < count; i++) {
            x = (x ^ x >>> 29) * 0xbf58476d1ce4e5b9L;
        }
        return x;
    }

    // These two take a set CPU time, so that a machine that changes speed does not matter. They read
    // the clock seldom, as on a busy machine each reading can end their turn before a tick meets them.
    private static long parse(long ns) {
        long x = seed;
        for (long end = THREADS.getCurrentThreadCpuTime() + ns, left = ns; left > 0; left = end - THREADS.getCurrentThreadCpuTime()) {
            for (int i = (int) (1_000_000 + left / 5); i > 0; i--) {
                x = x * x + 1;
            }
        }
        return x;
    }

    private static long render(long ns) {
        long x = seed;
        for (long end = THREADS.getCurrentThreadCpuTime() + ns, left = ns; left > 0; left = end - THREADS.getCurrentThreadCpuTime()) {
            for (int i = (int) (1_000_000 + left / 5); i > 0; i--) {
                x = x * x + 3;
            }
        }
        return x;
    }

    private static void regression() throws IOException {
        for (long parseMs : new long[] {500, 600}) {
            try (Benchmarks benchmarks = brief(String.class, parseMs == 500 ? "before" : "after")) {
                benchmarks.profiledIterations(2).measureLong("page", () -> {
                    // Only the profiled run matters here, so the others are cut short.
                    long scale = SamplingProfiler.getSession() != null ? 1_000_000 : 10_000;
                    return parse(parseMs * scale) + render(250 * scale);
                });
            }
        }
    }

    private static void shape() throws IOException {
        try (Benchmarks benchmarks = brief(String.class, "made/here")) {
            benchmarks.measure("sleep", () -> {
                callsWithProfiler += SamplingProfiler.getSession() != null ? 1 : 0;
                Thread.sleep(2);
                return null;
            });
            benchmarks.measureLong("../\"a\\b\"\n\u00e9", () -> 1);
            benchmarks.measureLong("../'a/b'\t\u00e8", () -> 1);
        }
        try (Benchmarks benchmarks = brief(Long.class, "made/../made/here")) {
            benchmarks.profiledIterations(0).measure("sleep", () -> "");
        }
        System.out.println("calls with the profiler on: " + callsWithProfiler);
    }

    private static void optimiser() throws IOException {
        try (Benchmarks benchmarks = brief(String.class, ".").maxWarmupMs(300).runs(10).profiledIterations(0)) {
            benchmarks.measureLong("number", () -> mix(steps));
            benchmarks.measure("object", () -> new long[] {mix(steps)});
        }
    }

    private static int recurse() {
        return recurse() + 1;
    }

    private static void failures() throws IOException {
        try (Benchmarks benchmarks = brief(String.class, ".")) {
            benchmarks.measure("first", () -> "");
            benchmarks.measure("throws", () -> Integer.parseInt("x"));
            benchmarks.measureLong("overflows", BenchmarkCases::recurse);
            benchmarks.measureLong("throws when profiled", () -> 1 / (SamplingProfiler.getSession() == null ? 1 : 0));
            ProfilingSession session = SamplingProfiler.builder().start();
            benchmarks.measure("profiler is on", () -> "");
            session.close();
            benchmarks.measure("last", () -> "");
        }
    }

    private static void halts() throws IOException {
        Benchmarks benchmarks = brief(String.class, ".");
        benchmarks.measure("first", () -> "");
        benchmarks.measure("halts", () -> {
            Runtime.getRuntime().halt(3);
            return "";
        });
    }

    private static void refused(Callable<?> call) {
        try {
            System.out.println("accepted " + call.call());
        } catch (Exception refusal) {
            System.out.println(refusal.getMessage());
        }
    }

    private static Object measured(Benchmarks benchmarks, String name) throws IOException {
        benchmarks.measure(name, () -> "");
        return name;
    }

    private static Object varied(Benchmarks benchmarks, String parameter, List<?> values) throws IOException {
        benchmarks.forEach(parameter, values, value -> measured(benchmarks, "varied"));
        return values;
    }

    private static void refusals() throws IOException {
        Benchmarks benchmarks = brief(String.class, ".").profiledIterations(0);
        measured(benchmarks, "once");
        refused(() -> brief(String.class, "benchmarkData.json"));
        refused(() -> benchmarks.runs(0));
        refused(() -> benchmarks.maxWarmupMs(0));
        refused(() -> benchmarks.profiledIterations(-1));
        refused(() -> measured(benchmarks, ""));
        refused(() -> measured(benchmarks, "once"));
        refused(() -> varied(benchmarks, "", Arrays.asList(1)));
        refused(() -> varied(benchmarks, "size", null));
        refused(() -> varied(benchmarks, "size", Collections.emptyList()));
        refused(() -> varied(benchmarks, "size", Arrays.asList(1, "1")));
        benchmarks.forEach("size", Arrays.asList(1), size -> refused(() -> varied(benchmarks, "size", Arrays.asList(2))));
        refused(() -> {
            benchmarks.measure("unprepared", null, input -> input);
            return "";
        });
        benchmarks.close();
        refused(() -> measured(benchmarks, "late"));
    }

    private static void allocations() throws IOException {
        try (Benchmarks benchmarks = brief(String.class, ".").runs(5).profiledIterations(0)) {
            benchmarks.measureLong("nothing", () -> mix(steps));
            benchmarks.measureLong("nothing, once a run", () -> {
                // Thread.sleep allocates an event in newer JDKs.
                LockSupport.parkNanos(11_000_000);
                return 0;
            });
            benchmarks.measureLong("nothing after a set-up", () -> new byte[5000], input -> input.length);
            benchmarks.measure("array", () -> new byte[1024]);
            benchmarks.measure("array after a set-up", () -> new byte[5000], input -> new byte[1024]);
        }
    }

    private static void counterOff() throws IOException {
        ((com.sun.management.ThreadMXBean) THREADS).setThreadAllocatedMemoryEnabled(false);
        allocations();
    }

    private static void setUp() throws IOException {
        boolean[] isFresh = {false};
        try (Benchmarks benchmarks = brief(String.class, ".")) {
            benchmarks.measure("shared input", () -> {
                isFresh[0] = true;
                return isFresh;
            }, input -> {
                if (!input[0]) {
                    throw new IllegalStateException("the input was used before");
                }
                return input[0] = false;
            });
            benchmarks.measure("set-up throws", () -> Integer.parseInt("x"), input -> input);
            benchmarks.profiledIterations(2).measureLong("profiled", () -> render(cpuNs()), input -> parse(cpuNs()));
        }
    }

    /** Long enough to be sampled, in the profiled run only. */
    private static long cpuNs() {
        return SamplingProfiler.getSession() != null ? 200_000_000 : 1_000_000;
    }

    private static void parameters() throws IOException {
        try (Benchmarks benchmarks = brief(String.class, "results")) {
            benchmarks.forEach("size", Arrays.asList(8, -1, 16), size -> {
                byte[] input = new byte[size];
                benchmarks.forEach("copies", Arrays.asList(1, 2), copies ->
                        benchmarks.measure("copy", () -> Arrays.copyOf(input, input.length * copies)));
            });
            benchmarks.forEach("text", Arrays.asList("../\"a\"\n", "../'a'\t", null, new int[] {1, 2}), text -> measured(benchmarks, "odd"));
            measured(benchmarks, "plain");
        }
    }

    public static void main(String[] arguments) throws Throwable {
        try {
            BenchmarkCases.class.getDeclaredMethod(arguments[0]).invoke(null);
        } catch (java.lang.reflect.InvocationTargetException wrapped) {
            throw wrapped.getCause();
        }
    }
}
