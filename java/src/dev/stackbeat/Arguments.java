package dev.stackbeat;

/** Refuses bad arguments. */
final class Arguments {
    private Arguments() {}

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalArgumentException(otherwise);
        }
    }

    static int inRange(String name, int value, int least, int most) {
        check(value >= least && value <= most, name + " must be from " + least + " to " + most + ", not " + value);
        return value;
    }
}
