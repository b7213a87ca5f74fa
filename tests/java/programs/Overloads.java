/** Spends its time in methods that have one name. */
public class Overloads {
    static volatile long sink;

    static void work() {
        for (int i = 0; i < 20_000_000; i++) sink += i;
    }

    static void price(String name, int[] counts) {
        work();
    }

    static void price(java.util.Date day) {
        work();
    }

    static void price(java.sql.Date day) {
        work();
    }

    public static void main(String[] arguments) {
        price("tea", new int[0]);
        price((java.util.Date) null);
        price((java.sql.Date) null);
    }
}
