package dev.stackbeat;

import static dev.stackbeat.SamplingProfiler.*;

import java.io.File;
import java.io.IOException;
import java.util.HashMap;

/** Makes every call that needs no session, in a process where the library cannot be loaded. */
public class NoLibrary {
    interface Action {
        void run() throws IOException;
    }

    static void refuses(Action action) {
        try {
            action.run();
            Host.check(false, "no refusal");
        } catch (IOException refusal) {
            Host.check(refusal.getMessage().equals(getLastStartFailure()), refusal);
        }
    }

    static void callsThatDoNothing() throws IOException {
        Labels.set("screen", "home");
        Labels.remove("screen");
        Labels.clear();
        try (Labels made = Labels.of("screen", "cart"); Labels current = Labels.current()) {
            made.apply();
            current.apply();
        }
        Marker.mark("tap");
        Marker.span("frame").close();
        HangCapture.beginWork(100);
        HangCapture.endWork();
        LooperAdapter adapter = new LooperAdapter(100);
        adapter.println(">>>>> Dispatching to Handler");
        adapter.println("<<<<< Finished to Handler");
        addToWhitelist(currentTid());
        removeFromWhitelist(currentTid());
        addToWhitelist(Thread.currentThread());
        removeFromWhitelist(Thread.currentThread());
        resetFrameworkNamesSet();
        stopProfiling();
        Counters counters = getCounters();
        Host.check(counters.getSamples() + counters.getSlotMisses() + counters.getFaults() == 0, counters);
        Host.check(getSession() == null && !Startup.savePreviousTrace(new File("none.sbt")), "there is a trace");
    }

    public static void main(String[] args) throws Exception {
        callsThatDoNothing();
        Host.check(!Startup.start(new File("rings"), "app", new HashMap<String, Object>()), "it started");
        Host.check(!startProfiling(TRACER_JAVA | TRACER_NATIVE, 10, 100, true, false), "it started");
        callsThatDoNothing();
        refuses(() -> writeTrace(new File("none.sbt")));
        for (TraceRing ring : new TraceRing[] {new TraceRing(1 << 20), new TraceRing(new File("ring"), 1 << 20)}) {
            Host.check(!ring.keepLastMs(1000).wasInterrupted(), "it was interrupted");
            refuses(() -> builder().ring(ring).start());
            refuses(() -> ring.writeTo(new File("none.sbt")));
            ring.close();
        }
        System.out.println(getLastStartFailure());
    }
}
