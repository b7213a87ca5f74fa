import static dev.stackbeat.SamplingProfiler.TRACER_JAVA;
import static dev.stackbeat.SamplingProfiler.TRACER_NATIVE;

import dalvik.system.VMDebug;
import dev.stackbeat.SamplingProfiler;
import java.io.File;

/** Spends 50% of its CPU time in `parse`, 30% in `layout`, and 20% in C code under `compress`. */
public class Demo {
    private static long state = 1;

    public static void main(String[] arguments) throws Exception {
        System.loadLibrary("app");
        // Every millisecond of CPU time, on every thread.
        if (!SamplingProfiler.startProfiling(TRACER_JAVA | TRACER_NATIVE, 1, 100, true, false)) {
            throw new IllegalStateException(SamplingProfiler.getLastStartFailure());
        }
        long start = cpuMs();
        while (cpuMs() - start < 2000) {
            state = parse(state);
        }
        while (cpuMs() - start < 3200) {
            state = layout(state);
        }
        while (cpuMs() - start < 4000) {
            state = compress(state);
        }
        SamplingProfiler.stopProfiling();
        SamplingProfiler.writeTrace(new File(arguments[0]));
    }

    private static long cpuMs() {
        return VMDebug.threadCpuTimeNanos() / 1_000_000;
    }

    private static long parse(long value) {
        return scan(value, 8_000_000);
    }

    private static long layout(long value) {
        return scan(value, 6_000_000) + 1;
    }

    private static long scan(long value, int steps) {
        for (int step = 0; step < steps; step++) {
            value = value * value + step;
        }
        return value;
    }

    private static native long compress(long value);
}
