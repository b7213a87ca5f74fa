package dev.stackbeat;

import java.util.Arrays;

/** What differs between Android and other Java runtimes. */
final class Platform {
    static final boolean IS_ART = "Dalvik".equals(System.getProperty("java.vm.name"));

    private Platform() {}

    /** For a failure that no caller is there to take. It goes to logcat if there is one. */
    static void warn(String message) {
        if (callAndroid("android.util.Log", "w", "stackbeat", message) == null) {
            System.err.println("stackbeat: " + message);
        }
    }

    static boolean isMainThread(Thread thread) {
        ThreadGroup group = thread.getThreadGroup();
        return thread.getName().equals("main") && group != null && group.getName().equals("main");
    }

    /** Returns null if it has ended, or is in no group. */
    static Thread findMainThread() {
        if (isMainThread(Thread.currentThread())) {
            return Thread.currentThread();
        }
        for (Thread thread : ThreadDirectory.threadsInGroups()) {
            if (isMainThread(thread)) {
                return thread;
            }
        }
        return null;
    }

    /** Calls a static method of the framework. Returns null if there is none. */
    private static Object callAndroid(String type, String method, String... arguments) {
        Class<?>[] types = new Class<?>[arguments.length];
        Arrays.fill(types, String.class);
        try {
            return IS_ART ? Class.forName(type).getMethod(method, types).invoke(null, (Object[]) arguments) : null;
        } catch (ReflectiveOperationException noFramework) {
            return null;
        }
    }
}
