import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.function.IntSupplier;
import java.util.stream.IntStream;

/** Works beneath each kind of class that the JVM makes. An argument shifts their numbers. */
public class Generated {
    static volatile long sink;
    static boolean isWarm;

    static void work() {
        if (isWarm) spin();
    }

    static void spin() {
        for (int i = 0; i < 1_000_000; i++) sink += i;
    }

    public static void reflected() {
        work();
    }

    public static void handled() {
        work();
    }

    public static void decoy() {}

    public Generated() {
        work();
    }

    static <T> T proxy(Class<T> type) {
        Class<?>[] types = {type};
        return type.cast(Proxy.newProxyInstance(Generated.class.getClassLoader(), types, (proxy, method, arguments) -> {
            work();
            return 0;
        }));
    }

    static void streamed() {
        sink += IntStream.range(0, 1).boxed().filter(i -> i >= 0).mapToInt(i -> {
            work();
            return i;
        }).sum();
    }

    public static void main(String[] arguments) throws Throwable {
        if (arguments.length > 0) {
            Runnable decoy = Generated::decoy;
            decoy.run();
            proxy(Runnable.class).run();
            Method other = Generated.class.getMethod("decoy");
            for (int i = 0; i < 50; i++) other.invoke(null);
        }
        Method method = Generated.class.getMethod("reflected");
        Constructor<Generated> constructor = Generated.class.getConstructor();
        MethodHandle handle = MethodHandles.lookup().findStatic(Generated.class, "handled", MethodType.methodType(void.class));
        IntSupplier proxy = proxy(IntSupplier.class);
        // The JVM makes some classes only for a call that is repeated, so the first calls do no work.
        for (int round = 0; round < 220; round++) {
            isWarm = round >= 200;
            streamed();
            method.invoke(null);
            constructor.newInstance();
            handle.invokeExact();
            proxy.getAsInt();
        }
    }
}
