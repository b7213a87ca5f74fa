package dev.stackbeat.benchmark;

import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.List;

/** Finds the runtime's allocation meters. ART counts only until this is stopped, as counting slows it. */
final class AllocationCounting {
    static final String BYTES = "allocatedBytes";
    private static final String OBJECTS = "allocationCount";
    private static final int ART_THREAD_OBJECTS = 1 << 16;
    private static final int ART_THREAD_BYTES = 2 << 16;

    final List<AllocationMeter> meters = new ArrayList<>();
    /** Null on the JVM, which always counts. */
    private Method stop;

    AllocationCounting() throws ReflectiveOperationException {
        if ("Dalvik".equals(System.getProperty("java.vm.name"))) {
            startOnArt();
        } else {
            Object threads = Class.forName("java.lang.management.ManagementFactory").getMethod("getThreadMXBean").invoke(null);
            Method getter = Class.forName("com.sun.management.ThreadMXBean").getMethod("getThreadAllocatedBytes", long.class);
            meters.add(new AllocationMeter(BYTES, getter, threads, threadId()));
            // A JVM that lacks the feature has the method, which then throws.
            meters.get(0).read();
        }
    }

    /** Its successor came with Java 19. */
    @SuppressWarnings("deprecation")
    private static long threadId() {
        return Thread.currentThread().getId();
    }

    private void startOnArt() throws ReflectiveOperationException {
        Class<?> debug;
        try {
            debug = Class.forName("android.os.Debug");
            meters.add(new AllocationMeter(BYTES, debug.getMethod("getThreadAllocSize"), null));
            meters.add(new AllocationMeter(OBJECTS, debug.getMethod("getThreadAllocCount"), null));
        } catch (ClassNotFoundException noFramework) {
            // The class behind Debug is hidden from apps, but a bare dalvikvm has no other.
            debug = Class.forName("dalvik.system.VMDebug");
            Method getter = debug.getMethod("getAllocCount", int.class);
            meters.add(new AllocationMeter(BYTES, getter, null, ART_THREAD_BYTES));
            meters.add(new AllocationMeter(OBJECTS, getter, null, ART_THREAD_OBJECTS));
        }
        stop = debug.getMethod("stopAllocCounting");
        debug.getMethod("startAllocCounting").invoke(null);
    }

    void stop() throws ReflectiveOperationException {
        if (stop != null) {
            stop.invoke(null);
        }
    }
}
