import java.util.function.LongUnaryOperator;

/**
 * Chain SECONDS: nothing but calls, each of which has one caller, so any stack shows whether a frame
 * is missing. Each step's method has the next letter.
 */
public class Chain {
    static final long[] FROM = new long[40];
    static final long[] TO = new long[40];
    static final RuntimeException FAILURE = new RuntimeException();
    /** With three, the call goes through a table. */
    static final LongUnaryOperator[] STEPS = {new First(), new Second(), new Third()};

    static volatile long sink;

    static class First implements LongUnaryOperator {
        @Override
        public long applyAsLong(long x) {
            return d(x, 1, 2, 3, 4, 5, 6, 7, 8, 9) + 1;
        }
    }

    static class Second implements LongUnaryOperator {
        @Override
        public long applyAsLong(long x) {
            return d(x, 2, 2, 3, 4, 5, 6, 7, 8, 9) + 2;
        }
    }

    static class Third implements LongUnaryOperator {
        @Override
        public long applyAsLong(long x) {
            return d(x, 3, 2, 3, 4, 5, 6, 7, 8, 9) + 3;
        }
    }

    static long a(long x) {
        try {
            return b(x) + 1;
        } catch (RuntimeException expected) {
            return x;
        }
    }

    static long b(long x) {
        return STEPS[(int) (x % 3)].applyAsLong(x) + 1;
    }

    /** Some of its arguments are on the stack. */
    static long d(long x, long p, long q, long r, long s, long t, long u, long v, long w, long z) {
        return e(x) + p + q + r + s + t + u + v + w + z;
    }

    static synchronized long e(long x) {
        return f(x) + 1;
    }

    static long f(long x) {
        if (x % 4096 == 0) {
            throw FAILURE;
        } else if (x % 16 == 0) {
            System.arraycopy(FROM, 0, TO, 0, (int) (x % 37));
        } else if (x % 16 == 1) {
            return System.nanoTime();
        } else if (x % 16 == 2) {
            return Runtime.getRuntime().maxMemory();
        }
        return x;
    }

    static void round() {
        for (long x = 0; x < 10_000; x++) {
            sink = a(x);
        }
    }

    public static void main(String[] arguments) {
        long endNs = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000;
        while (System.nanoTime() < endNs) {
            round();
        }
    }
}
