package dev.stackbeat.benchmark;

/** Code under test whose result is a number, which then needs no box. */
public interface LongOperation {
    /**
     * Does the work once.
     *
     * @return a value that depends on all of the work
     * @throws Exception to fail the benchmark
     */
    long call() throws Exception;
}
