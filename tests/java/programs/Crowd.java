/** Crowd SECONDS: four threads that do nothing but compute. */
public class Crowd {
    static volatile long sink;

    static void compute(long endNs) {
        while (System.nanoTime() < endNs) {
            for (int i = 0; i < 100_000; i++) {
                sink += i;
            }
        }
    }

    public static void main(String[] arguments) {
        long endNs = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000;
        for (int i = 0; i < 4; i++) {
            new Thread(() -> compute(endNs)).start();
        }
    }
}
