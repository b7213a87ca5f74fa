package dev.stackbeat;

import java.io.IOException;

/** A buffer that was attached to a running session. */
public final class Attachment implements AutoCloseable {
    private final ProfilingSession session;
    private final long buffer;
    private boolean detached;

    Attachment(ProfilingSession session, long buffer) {
        this.session = session;
        this.buffer = buffer;
    }

    /**
     * Detaches the buffer and completes its trace, unless that has been done.
     *
     * @throws IOException if any of the trace could not be written
     */
    @Override
    public synchronized void close() throws IOException {
        if (!detached) {
            detached = true;
            session.detach(buffer);
        }
    }
}
