package dev.stackbeat.benchmark;

import java.util.concurrent.Callable;

/**
 * Calls an operation in a way that no compiler can shorten. The operation is read from a volatile
 * field for each call, so nothing can be hoisted out of the loop, and each result is stored.
 */
abstract class Loop {
    static {
        // A call site that has seen one class gets it inlined, which would favour the first benchmark.
        Loop[] decoys = {of(() -> ""), of(() -> "a"), of(() -> "b"), ofLong(() -> 0), ofLong(() -> 1), ofLong(() -> 2)};
        try {
            for (int round = 0; round < 200; round++) {
                for (Loop decoy : decoys) {
                    decoy.run(100);
                }
            }
        } catch (Exception impossible) {
            throw new AssertionError(impossible);
        }
    }

    abstract void run(long iterations) throws Exception;

    /** In nanoseconds for each iteration. */
    final double time(long iterations) throws Exception {
        long start = System.nanoTime();
        run(iterations);
        return (double) (System.nanoTime() - start) / iterations;
    }

    static Loop of(Callable<?> operation) {
        return new OfObject(operation);
    }

    static Loop ofLong(LongOperation operation) {
        return new OfLong(operation);
    }

    private static final class OfObject extends Loop {
        private volatile Callable<?> operation;
        Object result;

        OfObject(Callable<?> operation) {
            this.operation = operation;
        }

        @Override
        void run(long iterations) throws Exception {
            for (long i = 0; i < iterations; i++) {
                result = operation.call();
            }
        }
    }

    private static final class OfLong extends Loop {
        private volatile LongOperation operation;
        long result;

        OfLong(LongOperation operation) {
            this.operation = operation;
        }

        @Override
        void run(long iterations) throws Exception {
            for (long i = 0; i < iterations; i++) {
                result ^= operation.call();
            }
        }
    }
}
