package java.lang.invoke;

/** What javac needs beside android.jar to compile a lambda. Android's build rewrites the call away. */
public class LambdaMetafactory {
    public static native CallSite metafactory(MethodHandles.Lookup caller, String name, MethodType factory,
            MethodType erased, MethodHandle body, MethodType exact);
}

class CallSite {}

class MethodHandle {}

class MethodHandles {
    static class Lookup {}
}

class MethodType {}
