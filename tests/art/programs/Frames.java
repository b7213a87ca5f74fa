import static dev.stackbeat.SamplingProfiler.*;

import java.io.File;
import java.lang.reflect.Method;
import java.util.*;

/** Frames WORKLOAD MILLISECONDS: profiles work whose stacks are known, into trace.sbt, and prints the truth. */
public class Frames {
    static volatile long sink;
    static volatile Object kept;

    /** Too long for ART to inline. */
    static long burn(long x) {
        for (int i = 0; i < 20_000; i++) {
            x = (x ^ x >>> 29) * 6364136223846793005L + 1;
            x = (x ^ x >>> 31) * 2862933555777941757L + 3;
            x = (x ^ x >>> 27) * 3202034522624059733L + 5;
        }
        return x;
    }

    // These three are short enough to be inlined: a caller, a caller in another class, and a loop.
    static long decode(long x) {
        return burn(x) + 1;
    }

    static final class Parser {
        static long parse(long x) {
            return decode(x) + 2;
        }
    }

    static int mix(int x) {
        for (int i = 30_000; i > 0; i--) x *= x + i;
        return x;
    }

    // These two compile to the same code, which dex2oat stores once.
    static long left(long x) {
        for (int i = 0; i < 20_000; i++) {
            x = (x ^ x >>> 13) * 6364136223846793005L + 1;
            x = (x ^ x >>> 17) * 2862933555777941757L + 3;
            x = (x ^ x >>> 19) * 3202034522624059733L + 5;
        }
        return x;
    }

    static long right(long x) {
        for (int i = 0; i < 20_000; i++) {
            x = (x ^ x >>> 13) * 6364136223846793005L + 1;
            x = (x ^ x >>> 17) * 2862933555777941757L + 3;
            x = (x ^ x >>> 19) * 3202034522624059733L + 5;
        }
        return x;
    }

    static long step(int part, long x) {
        if (part == 0) return decode(x);
        if (part == 1) return Parser.parse(x);
        if (part == 2) return mix((int) x);
        if (part == 3) return left(x);
        return right(x);
    }

    static void run(int part, long ns) {
        for (long end = CpuTime.nowNs() + ns; CpuTime.isBefore(end); ) {
            for (int i = 0; i < 10; i++) sink = step(part, sink);
        }
    }

    static void shares(long ns) {
        String[] stacks = {"step;Frames.decode", "Parser.parse;Frames.decode", "step;Frames.mix", "step;Frames.left", "step;Frames.right"};
        int[] percent = {35, 25, 20, 15, 5};
        long[] used = new long[percent.length];
        for (int part = 0; part < percent.length; part++) {
            long begin = CpuTime.nowNs();
            run(part, ns * percent[part] / 100);
            used[part] = CpuTime.nowNs() - begin;
        }
        for (int part = 0; part < percent.length; part++) System.out.println("share " + stacks[part] + " " + used[part]);
    }

    static void deep(int frames, long ns) {
        if (frames == 0) run(0, ns);
        else deep(frames - 1, ns);
        sink++;
    }

    public static int reflected(int x) {
        return x + 1;
    }

    static final int[][] SOME_NULL = {{1}, null};

    /** What an app does: collections, text, garbage, reflection, exceptions and JNI. */
    static void chores() throws Exception {
        Map<String, Integer> counts = new HashMap<>();
        for (int i = 0; i < 500; i++) counts.merge("k" + i % 170, 1, Integer::sum);
        List<Integer> numbers = new ArrayList<>();
        Random random = new Random(1);
        for (int i = 0; i < 400; i++) numbers.add(random.nextInt());
        Collections.sort(numbers);
        sink = numbers.stream().filter(i -> i % 3 != 0).mapToLong(i -> i).sum();
        for (int i = 0; i < 100; i++) kept = new byte[64 + i * 8];
        for (int i = 0; i < 8; i++) kept = ("a" + i + "@example.org x").replaceAll("\\w+@(\\w+)", "$1");
        java.util.zip.Deflater deflater = new java.util.zip.Deflater();
        deflater.setInput(new byte[8000]);
        deflater.finish();
        deflater.deflate(new byte[9000]);
        deflater.end();
        Method method = Frames.class.getMethod("reflected", int.class);
        for (int i = 0; i < 150; i++) kept = method.invoke(null, i);
        for (int i = 0; i < 6; i++) {
            try {
                sink += SOME_NULL[i & 1].length;
            } catch (NullPointerException expected) {
                kept = expected;
            }
        }
    }

    static StackTraceElement[] truth;

    /** It is too long to be inlined. */
    static int probe(long ns) {
        try {
            if (truth == null) truth = new Throwable().getStackTrace();
            else if (ns > 0) run(0, ns);
        } catch (Error never) {
            kept = never;
        }
        return 1;
    }

    static final class Key {
        long ns;

        @Override
        public int hashCode() {
            return probe(ns);
        }

        @Override
        public boolean equals(Object other) {
            return this == other;
        }
    }

    static int lookUp(Object key) {
        int hash = Library.hash(key);
        return hash + 1;
    }

    /** Passes through a method of another dex file, and one of the boot class path. */
    static void lines(long ns) {
        Key key = new Key();
        // Only the last turn takes time, so that the JIT has compiled its callers by then.
        for (int left = 300_000; left >= 0; left--) {
            key.ns = left == 0 ? ns : 0;
            kept = key;
            sink = lookUp(kept);
        }
        for (StackTraceElement frame : truth) {
            System.out.println("frame " + frame.getClassName() + "." + frame.getMethodName() + ":" + frame.getLineNumber());
        }
    }

    /** What R8 makes of three methods. The test's mapping knows them by these lines. */
    static void merged(long ns) {
        long x = sink, start = CpuTime.nowNs();
        while (CpuTime.isBefore(start + ns * 5 / 10)) for (int i = 0; i < 99_999; i++) x *= x + i; // load
        while (CpuTime.isBefore(start + ns * 8 / 10)) x = burn(x); // draw
        while (CpuTime.isBefore(start + ns)) for (int i = 0; i < 99_999; i++) x *= x - i; // save
        sink = x;
    }

    /** To Android 11 this is a method's header: 32 KB of code, whose record is 16 MB back, where the JIT's data is still zeros. */
    static final long HEADER = 0x7f00_0100_0000L;

    /** The constants lie at many alignments, so some end where a method could begin. */
    static void holdsHeaders(long ns) {
        sink = HEADER + 0; sink = HEADER + 1; sink = HEADER + 2; sink = HEADER + 3;
        sink = HEADER + 4; sink = HEADER + 5; sink = HEADER + 6; sink = HEADER + 7;
        sink = HEADER + 8; sink = HEADER + 9; sink = HEADER + 10; sink = HEADER + 11;
        sink = HEADER + 12; sink = HEADER + 13; sink = HEADER + 14; sink = HEADER + 15;
        if (ns > 0) run(0, ns);
    }

    static void headers(long ns) {
        // Only the last turn takes time, so that the JIT has compiled the method by then.
        for (int left = 300_000; left >= 0; left--) holdsHeaders(left == 0 ? ns : 0);
    }

    public static void main(String[] arguments) throws Exception {
        long ns = Long.parseLong(arguments[1]) * 1_000_000;
        if (arguments[0].equals("chores")) {
            // CPU timers fire too seldom to meet each prologue and stub.
            builder().rateHz(4000).cpuClock(false).wallClock(true).quietWall(false).start();
        } else if (!startProfiling(TRACER_JAVA | TRACER_NATIVE, 1, 100, true, false)) throw new Error(getLastStartFailure());
        switch (arguments[0]) {
            case "shares": shares(ns); break;
            case "deep": deep(450, ns); break;
            case "lines": lines(ns); break;
            case "merged": merged(ns); break;
            case "headers": headers(ns); break;
            default: for (long end = CpuTime.nowNs() + ns; CpuTime.isBefore(end); ) chores();
        }
        stopProfiling();
        writeTrace(new File("trace.sbt"));
    }
}
