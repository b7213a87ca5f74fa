import static dev.stackbeat.SamplingProfiler.TRACER_JAVA;
import static dev.stackbeat.SamplingProfiler.TRACER_NATIVE;

import dev.stackbeat.ProfilingSession;
import dev.stackbeat.SamplingProfiler;
import java.io.File;
import java.io.IOException;

/** Profiles itself into the file that it is given, while the runtime interprets, compiles and faults. */
public final class DeviceCheck {
    private static final Object[] SOME_NULL = {"", "", "", null};

    private DeviceCheck() {}

    static long inner(long value) {
        for (int i = 0; i < 100_000; i++) {
            value = value * 31 + i;
        }
        return value;
    }

    static long outer(long nanos) {
        long value = 0;
        long end = System.nanoTime() + nanos;
        for (int round = 0; System.nanoTime() < end; round++) {
            try {
                // Compiled code finds the null by a fault, which must reach the runtime.
                value = inner(value) + SOME_NULL[round % SOME_NULL.length].hashCode();
            } catch (NullPointerException expected) {
                value++;
            }
        }
        return value;
    }

    public static void main(String[] arguments) throws IOException {
        try (ProfilingSession session =
                SamplingProfiler.builder().tracers(TRACER_JAVA | TRACER_NATIVE).file(new File(arguments[0])).start()) {
            System.out.println(outer(3_000_000_000L) + " " + session.getNotes());
        }
    }
}
