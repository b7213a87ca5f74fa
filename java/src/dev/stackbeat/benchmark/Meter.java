package dev.stackbeat.benchmark;

/** A running total, such as of nanoseconds or allocated bytes, that is read before and after an operation. */
abstract class Meter {
    static final Meter CLOCK = new Meter() {
        @Override
        long read() {
            return System.nanoTime();
        }
    };

    abstract long read() throws Exception;

    /** What has been used since an earlier reading. */
    long since(long reading) throws Exception {
        return read() - reading;
    }
}
