package dev.stackbeat;

/** Completes an open session when a program on ART exits. HotSpot announces its exit, but ART does not. */
final class ArtExit {
    private static final String HOOK_NAME = "stackbeat-hook";
    private static final String WAITER_NAME = "stackbeat-exit";

    private static boolean isWatching;

    private ArtExit() {}

    static synchronized void watch() {
        if (!Platform.IS_ART || isWatching) {
            return;
        }
        isWatching = true;
        try {
            Runtime.getRuntime().addShutdownHook(new Thread(HOOK_NAME) {
                /** The thread that exits calls this. */
                @Override
                public void start() {
                    Crashes.checkCurrentThread();
                    super.start();
                }

                @Override
                public void run() {
                    SamplingProfiler.stopProfiling();
                }
            });
        } catch (IllegalStateException isExiting) {
            return;
        }
        // No hook runs when main returns. An app's never does.
        final Thread main = Platform.isApp() ? null : Platform.findMainThread();
        if (main != null) {
            Thread waiter = new Thread(WAITER_NAME) {
                @Override
                public void run() {
                    outlive(main);
                }
            };
            waiter.setDaemon(false);
            waiter.start();
        }
    }

    private static void outlive(Thread main) {
        for (Thread other = main; other != null; other = findOtherUserThread()) {
            try {
                other.join();
            } catch (InterruptedException meantForTheProgram) {
                continue;
            }
        }
        SamplingProfiler.stopProfiling();
    }

    /** Returns a thread of the program's, besides this one, that keeps the process alive; or null. */
    static Thread findOtherUserThread() {
        for (Thread thread : ThreadDirectory.threadsInGroups()) {
            boolean onlyWaits = thread.getName().equals(WAITER_NAME) || thread.getName().equals("DestroyJavaVM");
            if (thread != Thread.currentThread() && thread.isAlive() && !thread.isDaemon() && !onlyWaits) {
                return thread;
            }
        }
        return null;
    }
}
