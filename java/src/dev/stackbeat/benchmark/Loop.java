package dev.stackbeat.benchmark;

import java.util.concurrent.Callable;

/**
 * Calls an operation in a way that no compiler can shorten. The operation is read from a volatile
 * field for each call, so nothing can be hoisted out of the loop, and each result is stored.
 */
abstract class Loop {
    static {
        // A call site that has seen one class gets it inlined, which would favour the first benchmark.
        Loop[] decoys = {
            of(() -> ""), of(() -> "a"), of(() -> "b"),
            ofLong(() -> 0), ofLong(() -> 1), ofLong(() -> 2),
            of(() -> "", input -> ""), of(() -> "a", input -> "a"), of(() -> "b", input -> "b"),
            ofLong(() -> "", input -> 0), ofLong(() -> "a", input -> 1), ofLong(() -> "b", input -> 2),
        };
        try {
            for (int round = 0; round < 200; round++) {
                for (Loop decoy : decoys) {
                    decoy.run(100, Meter.CLOCK);
                }
            }
        } catch (Exception impossible) {
            throw new AssertionError(impossible);
        }
    }

    /** Returns what the operations used in all, by the meter. */
    abstract long run(long iterations, Meter meter) throws Exception;

    static Loop of(Callable<?> operation) {
        return new OfObject(operation);
    }

    static Loop ofLong(LongOperation operation) {
        return new OfLong(operation);
    }

    static <T> Loop of(Callable<? extends T> setUp, InputOperation<T> operation) {
        return new OfObjectWithSetUp<>(setUp, operation);
    }

    static <T> Loop ofLong(Callable<? extends T> setUp, LongInputOperation<T> operation) {
        return new OfLongWithSetUp<>(setUp, operation);
    }

    private static final class OfObject extends Loop {
        private volatile Callable<?> operation;
        Object result;

        OfObject(Callable<?> operation) {
            this.operation = operation;
        }

        @Override
        long run(long iterations, Meter meter) throws Exception {
            long start = meter.read();
            for (long i = 0; i < iterations; i++) {
                result = operation.call();
            }
            return meter.since(start);
        }
    }

    private static final class OfLong extends Loop {
        private volatile LongOperation operation;
        long result;

        OfLong(LongOperation operation) {
            this.operation = operation;
        }

        @Override
        long run(long iterations, Meter meter) throws Exception {
            long start = meter.read();
            for (long i = 0; i < iterations; i++) {
                result ^= operation.call();
            }
            return meter.since(start);
        }
    }

    /** Meters each operation alone. Inputs are not made ahead, since a set-up may reset one shared object. */
    private abstract static class WithSetUp<T> extends Loop {
        private volatile Callable<? extends T> setUp;

        WithSetUp(Callable<? extends T> setUp) {
            this.setUp = setUp;
        }

        /** The manual gives this frame's name as the filter that leaves the set-up out of a profile. */
        abstract void operate(T input) throws Exception;

        @Override
        final long run(long iterations, Meter meter) throws Exception {
            long used = 0;
            for (long i = 0; i < iterations; i++) {
                T input = setUp.call();
                long start = meter.read();
                operate(input);
                used += meter.since(start);
            }
            return used;
        }
    }

    private static final class OfObjectWithSetUp<T> extends WithSetUp<T> {
        private volatile InputOperation<T> operation;
        Object result;

        OfObjectWithSetUp(Callable<? extends T> setUp, InputOperation<T> operation) {
            super(setUp);
            this.operation = operation;
        }

        @Override
        void operate(T input) throws Exception {
            result = operation.call(input);
        }
    }

    private static final class OfLongWithSetUp<T> extends WithSetUp<T> {
        private volatile LongInputOperation<T> operation;
        long result;

        OfLongWithSetUp(Callable<? extends T> setUp, LongInputOperation<T> operation) {
            super(setUp);
            this.operation = operation;
        }

        @Override
        void operate(T input) throws Exception {
            result ^= operation.call(input);
        }
    }
}
