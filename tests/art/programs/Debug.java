package android.os;

import dalvik.system.VMDebug;

/** The allocation counters of the framework's class, which a bare ART lacks, over the runtime's real ones. */
public final class Debug {
    private Debug() {}

    public static void startAllocCounting() {
        System.out.println("counting starts");
        VMDebug.startAllocCounting();
    }

    public static void stopAllocCounting() {
        VMDebug.stopAllocCounting();
        System.out.println("counting stops");
    }

    public static int getThreadAllocCount() {
        return VMDebug.getAllocCount(VMDebug.KIND_THREAD_ALLOCATED_OBJECTS);
    }

    /** It starts just below its overflow, so that the first runs cross it. */
    public static int getThreadAllocSize() {
        return Integer.MAX_VALUE - 20_000 + VMDebug.getAllocCount(VMDebug.KIND_THREAD_ALLOCATED_BYTES);
    }
}
