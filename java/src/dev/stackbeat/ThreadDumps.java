package dev.stackbeat;

import java.lang.reflect.Method;

/**
 * Takes another thread's stack on any runtime but ART.
 *
 * <p>From JDK 19, {@link Thread#getStackTrace()} lets the thread go on before it names the methods,
 * and crashes the JVM if one of their classes is unloaded meanwhile. A thread dump keeps them loaded.
 */
final class ThreadDumps {
    /** These are found by name, as Android has none of them. */
    private Object threads;

    private Method getThreadInfo;
    private Method getStackTrace;

    /** Null if the thread has ended. */
    StackTraceElement[] stackOf(Thread thread) throws ReflectiveOperationException {
        if (!VirtualThreads.exist()) {
            return thread.getStackTrace();
        }
        if (threads == null) {
            getStackTrace = management("ThreadInfo").getMethod("getStackTrace");
            getThreadInfo = management("ThreadMXBean").getMethod("getThreadInfo", long.class, int.class);
            threads = management("ManagementFactory").getMethod("getThreadMXBean").invoke(null);
        }
        Object info = getThreadInfo.invoke(threads, thread.getId(), Integer.MAX_VALUE);
        return info == null ? null : (StackTraceElement[]) getStackTrace.invoke(info);
    }

    private static Class<?> management(String name) throws ClassNotFoundException {
        return Class.forName("java.lang.management." + name);
    }
}
