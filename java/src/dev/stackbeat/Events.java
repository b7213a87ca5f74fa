package dev.stackbeat;

import java.io.File;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Runs listeners, on a daemon thread that lives while there are any. */
final class Events implements Runnable {
    interface Receiver {
        void receive(File file, List<String> numbers);
    }

    /** Guards the field below too. */
    private static final Map<Long, Receiver> RECEIVERS = new HashMap<>();
    private static long lastNumber;

    private Events() {}

    /** The native library must be given the number, and ends the registration when it has done. */
    static long register(Receiver receiver) {
        synchronized (RECEIVERS) {
            if (RECEIVERS.isEmpty()) {
                Thread thread = new Thread(new Events(), "stackbeat-events");
                thread.setDaemon(true);
                thread.start();
            }
            RECEIVERS.put(++lastNumber, receiver);
            return lastNumber;
        }
    }

    @Override
    public void run() {
        while (true) {
            List<String> event = Native.items(Native.awaitEvent(), Native.pathCharset());
            Long number = Long.valueOf(event.get(0));
            boolean isLast = event.get(1).isEmpty();
            Receiver receiver;
            synchronized (RECEIVERS) {
                receiver = isLast ? RECEIVERS.remove(number) : RECEIVERS.get(number);
                if (RECEIVERS.isEmpty()) {
                    return;
                }
            }
            if (!isLast) {
                deliver(receiver, event);
            }
        }
    }

    private static void deliver(Receiver receiver, List<String> event) {
        try {
            receiver.receive(new File(event.get(1)), event.subList(2, event.size()));
        } catch (RuntimeException | Error thrown) {
            Thread thread = Thread.currentThread();
            thread.getUncaughtExceptionHandler().uncaughtException(thread, thrown);
        }
    }
}
