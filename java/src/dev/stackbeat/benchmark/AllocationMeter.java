package dev.stackbeat.benchmark;

import java.lang.reflect.Method;

/**
 * One of the runtime's counters of what this thread allocates. It is read by reflection, since the
 * JVM and Android each lack the other's classes. What a reading itself allocates is subtracted.
 */
final class AllocationMeter extends Meter {
    /** Enough for reflection to generate its accessor, and for a counter to outgrow the cached boxes. */
    private static final int CALIBRATION_READINGS = 300;
    private static final int CALIBRATION_TRIALS = 10;

    /** The name in the results. */
    final String metric;
    private final Method getter;
    private final Object receiver;
    private final Object[] arguments;
    /** What is stored here must be allocated, so a reading costs the same in every tier of the JIT. */
    private volatile Object escaped;
    private long readingCost;

    AllocationMeter(String metric, Method getter, Object receiver, Object... arguments) {
        this.metric = metric;
        this.getter = getter;
        this.receiver = receiver;
        this.arguments = arguments;
    }

    void calibrate() throws ReflectiveOperationException {
        for (int i = 0; i < CALIBRATION_READINGS; i++) {
            escaped = new Object();
            read();
        }
        long least = Long.MAX_VALUE;
        for (int i = 0; i < CALIBRATION_TRIALS; i++) {
            least = Math.min(least, since(read()));
        }
        readingCost += least;
    }

    /** A counter that is off stands still, which must not pass for code that allocates nothing. */
    boolean isCounting() throws ReflectiveOperationException {
        long start = read();
        escaped = new Object();
        return since(start) > 0;
    }

    @Override
    long read() throws ReflectiveOperationException {
        Number total = (Number) getter.invoke(receiver, arguments);
        escaped = total;
        return total.longValue();
    }

    @Override
    long since(long reading) throws ReflectiveOperationException {
        long used = read() - reading;
        // ART's counters wrap around at 32 bits.
        return (getter.getReturnType() == int.class ? used & 0xffff_ffffL : used) - readingCost;
    }
}
