import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.MethodVisitor;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.tree.ClassNode;

/**
 * Fit CLASSES OUTPUT ART_SOURCE [LIST]: gives the class library in the folder CLASSES the members
 * that a newer ART looks up as it starts, and writes the classes that it touched to OUTPUT. Added
 * methods have no code, and throw if they are called.
 */
public class Fit implements Opcodes {
    private final Path folder;
    private final Map<String, ClassNode> classes = new HashMap<>();
    private final Map<String, Integer> addedVirtualMethods = new HashMap<>();

    private Fit(Path folder) {
        this.folder = folder;
    }

    public static void main(String[] arguments) throws IOException {
        Fit fit = new Fit(Path.of(arguments[0]));
        fit.addIntrinsics(Path.of(arguments[2], "runtime/intrinsics_list.h"));
        try (Stream<Path> files = Files.list(Path.of(arguments[2], "runtime/native"))) {
            for (Path file : files.filter(path -> path.toString().endsWith(".cc")).sorted().toList()) {
                fit.addNatives(file);
            }
        }
        if (arguments.length > 3) {
            for (String line : Files.readAllLines(Path.of(arguments[3]))) {
                if (!line.isBlank() && !line.startsWith("#")) {
                    fit.obey(line.split(" "));
                }
            }
        }
        fit.save(Path.of(arguments[1]));
    }

    /** Searches C++ source, in which a long string may be split over lines. */
    private static Iterable<MatchResult> find(Path file, String pattern) throws IOException {
        String source = Files.readString(file).replaceAll("\"\\s*\n\\s*\"", "");
        return Pattern.compile(pattern).matcher(source).results().toList();
    }

    private void addIntrinsics(Path file) throws IOException {
        for (MatchResult found : find(file, "V\\(\\w+, (k\\w+),[^\"]*\"L([^\"]+);\", \"(\\w+)\", \"([^\"]+)\"")) {
            addMethod(load(found.group(2)), found.group(3), found.group(4), found.group(1));
        }
    }

    private void addNatives(Path file) throws IOException {
        for (MatchResult owner : find(file, "REGISTER_NATIVE_METHODS\\(\"([^\"]+)\"")) {
            for (MatchResult method : find(file, "NATIVE_METHOD\\(\\s*\\w+,\\s*(\\w+),\\s*\"([^\"]+)\"")) {
                addMethod(load(owner.group(1)), method.group(1), method.group(2), "unused");
            }
        }
    }

    /** A line is a command, the class that it changes, and what the command takes. */
    private void obey(String[] words) throws IOException {
        ClassNode owner = load(words[1]);
        switch (words[0]) {
            case "class" -> { // SUPERCLASS
                owner.superName = words[2];
                load(words[2]).access &= ~ACC_FINAL;
            }
            case "field" -> owner.visitField(0, words[2], words[3], null, null); // NAME TYPE
            case "static" -> owner.visitField(ACC_STATIC, words[2], words[3], null, null); // NAME TYPE
            case "remove" -> owner.fields.removeIf(field -> field.name.equals(words[2])); // FIELD
            case "method" -> addMethod(owner, words[2], words[3], words[4]); // NAME TYPE KIND
            case "pad" -> { // How many virtual methods the class is to have gained in all.
                for (int i = addedVirtualMethods.getOrDefault(owner.name, 0); i < Integer.parseInt(words[2]); i++) {
                    addMethod(owner, "pad" + i, "()V", "kVirtual");
                }
            }
            default -> throw new IllegalArgumentException("no command " + words[0]);
        }
    }

    /** The kinds that start with k are ART's own names for how a method is invoked. */
    private void addMethod(ClassNode owner, String name, String type, String kind) {
        if (owner.methods.stream().anyMatch(method -> method.name.equals(name) && method.desc.equals(type))) {
            return;
        }
        int access = switch (kind) {
            case "constructor" -> 0;
            case "kVirtual" -> ACC_NATIVE | ACC_PUBLIC;
            case "kDirect" -> ACC_NATIVE | ACC_PRIVATE;
            case "kStatic" -> ACC_NATIVE | ACC_PUBLIC | ACC_STATIC;
            default -> ACC_NATIVE | ACC_PRIVATE | ACC_STATIC;
        };
        MethodVisitor code = owner.visitMethod(access, name, type, null, null);
        if (kind.equals("kVirtual")) {
            addedVirtualMethods.merge(owner.name, 1, Integer::sum);
        } else if (kind.equals("constructor")) { // It cannot be native.
            code.visitInsn(ACONST_NULL);
            code.visitInsn(ATHROW);
            code.visitMaxs(1, 4);
        }
    }

    /** A class that does not exist starts empty. */
    private ClassNode load(String name) throws IOException {
        if (!classes.containsKey(name)) {
            ClassNode node = new ClassNode();
            Path file = folder.resolve(name + ".class");
            if (Files.exists(file)) {
                new ClassReader(Files.readAllBytes(file)).accept(node, 0);
            } else {
                node.visit(V1_8, ACC_PUBLIC | ACC_SUPER, name, null, "java/lang/Object", null);
            }
            classes.put(name, node);
        }
        return classes.get(name);
    }

    private void save(Path output) throws IOException {
        for (ClassNode node : classes.values()) {
            ClassWriter writer = new ClassWriter(0);
            node.accept(writer);
            Path file = output.resolve(node.name + ".class");
            Files.createDirectories(file.getParent());
            Files.write(file, writer.toByteArray());
        }
    }
}
