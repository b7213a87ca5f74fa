package dev.stackbeat;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;

/** What one thread was doing at one moment, or why that is not known. */
public final class ThreadStack {
    private final int tid;
    private final String error;
    private final List<StackTraceElement> frames = new ArrayList<>();
    private String name = "";
    private boolean blocked;
    private int systemCall = -1;
    private boolean complete;

    private ThreadStack(Iterator<String> fields) {
        tid = Integer.parseInt(fields.next());
        error = emptyAsNull(fields.next());
        if (error != null) {
            return;
        }
        name = fields.next();
        blocked = fields.next().equals("1");
        systemCall = Integer.parseInt(fields.next());
        complete = fields.next().equals("1");
        for (int left = Integer.parseInt(fields.next()); left > 0; left--) {
            String type = fields.next();
            String method = fields.next();
            String file = emptyAsNull(fields.next());
            int line = (int) Long.parseLong(fields.next());
            frames.add(new StackTraceElement(type, method, file, line == 0 ? -1 : line));
        }
    }

    private static String emptyAsNull(String text) {
        return text.isEmpty() ? null : text;
    }

    static List<ThreadStack> listFrom(byte[] list) {
        List<ThreadStack> stacks = new ArrayList<>();
        for (Iterator<String> fields = Native.items(list).iterator(); fields.hasNext(); ) {
            stacks.add(new ThreadStack(fields));
        }
        return stacks;
    }

    /**
     * Gives the thread's id.
     *
     * @return what {@link SamplingProfiler#currentTid()} gives on it
     */
    public int getTid() {
        return tid;
    }

    /**
     * Tells why the thread gave no stack.
     *
     * @return the cause, or null if it gave one
     */
    public String getError() {
        return error;
    }

    /**
     * Gives the thread's name.
     *
     * @return the 15 bytes that the kernel keeps; empty with an error
     */
    public String getName() {
        return name;
    }

    /**
     * Tells the thread's state.
     *
     * @return whether it was blocked in the kernel
     */
    public boolean isBlocked() {
        return blocked;
    }

    /**
     * Tells what it was blocked in.
     *
     * @return the system call's number, or -1
     */
    public int getSystemCall() {
        return systemCall;
    }

    /**
     * Tells whether the stack is whole.
     *
     * @return whether the frames reach the root
     */
    public boolean isComplete() {
        return complete;
    }

    /**
     * Gives the frames. Machine code is a native method, with its library as the class and its address
     * in that file as the method.
     *
     * @return the frames, innermost first
     */
    public List<StackTraceElement> getFrames() {
        return Collections.unmodifiableList(frames);
    }

    @Override
    public String toString() {
        StringBuilder text = new StringBuilder("thread " + tid + ": " + (error == null ? name : error));
        for (StackTraceElement frame : frames) {
            text.append("\n\tat ").append(frame);
        }
        return text.toString();
    }
}
