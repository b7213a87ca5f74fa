/** Unaware work|idle. A program that knows nothing of Stackbeat, and that JDK 8 can run. */
public class Unaware {
    static volatile long sink;

    static void work() {
        for (long end = System.nanoTime() + 10_000_000; System.nanoTime() < end;) sink++;
    }

    public static void main(String[] args) throws InterruptedException {
        System.out.println("ready");
        for (long end = System.nanoTime() + 180_000_000_000L; System.nanoTime() < end;) {
            if (args[0].equals("work")) work();
            else Thread.sleep(1000);
        }
    }
}
