import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.stream.Stream;
import org.objectweb.asm.ClassReader;
import org.objectweb.asm.ClassWriter;
import org.objectweb.asm.Handle;
import org.objectweb.asm.Opcodes;
import org.objectweb.asm.Type;
import org.objectweb.asm.commons.GeneratorAdapter;
import org.objectweb.asm.tree.AbstractInsnNode;
import org.objectweb.asm.tree.ClassNode;
import org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.objectweb.asm.tree.MethodInsnNode;
import org.objectweb.asm.tree.MethodNode;
import org.objectweb.asm.tree.TypeInsnNode;

/**
 * Desugar FOLDER: does to its class files, in place, what D8 would and dx does not. Lambdas become
 * classes, and calls of Java 9's buffer methods become calls of Java 8's.
 */
public class Desugar implements Opcodes {
    private static final int FLAG_SERIALIZABLE = 1;
    private static final Set<String> BUFFER_METHODS = Set.of("clear", "flip", "limit", "mark", "position", "reset", "rewind");

    private final ClassNode host;
    private final InvokeDynamicInsnNode site;
    private final ClassNode lambda = new ClassNode();
    private final Type self;
    private final Type[] captured;
    /** The type of the interface's method, with its type parameters filled in. */
    private final Type exact;
    private final String bridgeName;
    private final String bridgeType;

    public static void main(String[] arguments) throws IOException {
        Path folder = Path.of(arguments[0]);
        try (Stream<Path> files = Files.walk(folder)) {
            for (Path file : files.filter(path -> path.toString().endsWith(".class")).toList()) {
                rewrite(folder, file);
            }
        }
    }

    private static void rewrite(Path folder, Path file) throws IOException {
        ClassNode host = new ClassNode();
        new ClassReader(Files.readAllBytes(file)).accept(host, 0);
        host.methods.removeIf(method -> method.name.equals("$deserializeLambda$"));
        int count = 0;
        boolean changed = false;
        for (MethodNode method : new ArrayList<>(host.methods)) {
            for (AbstractInsnNode instruction : method.instructions.toArray()) {
                if (instruction instanceof InvokeDynamicInsnNode site
                        && site.bsm.getOwner().endsWith("/LambdaMetafactory")) {
                    ClassNode lambda = new Desugar(host, site, count++).build();
                    save(folder, lambda);
                    method.instructions.set(site, new MethodInsnNode(INVOKESTATIC, lambda.name, "make", site.desc));
                    changed = true;
                } else if (instruction instanceof MethodInsnNode call && returnsOwnBufferType(call)) {
                    method.instructions.insert(call, new TypeInsnNode(CHECKCAST, call.owner));
                    call.desc = call.desc.replace(call.owner, "java/nio/Buffer");
                    changed = true;
                }
            }
        }
        if (changed) {
            save(folder, host);
        }
    }

    private static boolean returnsOwnBufferType(MethodInsnNode call) {
        return BUFFER_METHODS.contains(call.name) && call.owner.matches("java/nio/\\w+Buffer")
                && call.desc.endsWith(")L" + call.owner + ";");
    }

    private static void save(Path folder, ClassNode node) throws IOException {
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        node.accept(writer);
        Files.write(folder.resolve(node.name + ".class"), writer.toByteArray());
    }

    private Desugar(ClassNode host, InvokeDynamicInsnNode site, int number) {
        this.host = host;
        this.site = site;
        self = Type.getObjectType(host.name + "$$Lambda" + number);
        captured = Type.getArgumentTypes(site.desc);
        exact = (Type) site.bsmArgs[2];
        bridgeName = "bridge$" + number;
        bridgeType = Type.getMethodDescriptor(exact.getReturnType(), join(captured, exact.getArgumentTypes()));
    }

    private ClassNode build() {
        Set<String> interfaces = new LinkedHashSet<>(List.of(Type.getReturnType(site.desc).getInternalName()));
        Set<Type> signatures = new LinkedHashSet<>(List.of((Type) site.bsmArgs[0]));
        // Only altMetafactory has these: flags, then more interfaces and more signatures.
        if (site.bsmArgs.length > 3 && ((int) site.bsmArgs[3] & FLAG_SERIALIZABLE) != 0) {
            interfaces.add("java/io/Serializable");
        }
        for (int i = 4; i < site.bsmArgs.length; i++) {
            if (site.bsmArgs[i] instanceof Type type) {
                if (type.getSort() == Type.METHOD) {
                    signatures.add(type);
                } else {
                    interfaces.add(type.getInternalName());
                }
            }
        }
        lambda.visit(V1_8, ACC_FINAL | ACC_SUPER | ACC_SYNTHETIC, self.getInternalName(), null, "java/lang/Object",
                interfaces.toArray(new String[0]));
        addBridge();
        addFactory();
        signatures.forEach(this::addInterfaceMethod);
        return lambda;
    }

    /** The host calls the lambda's body, which may be private to it. */
    private void addBridge() {
        Handle body = (Handle) site.bsmArgs[1];
        Type owner = Type.getObjectType(body.getOwner());
        Type[] given = Type.getArgumentTypes(bridgeType);
        Type[] wanted = Type.getArgumentTypes(body.getDesc());
        boolean constructs = body.getTag() == H_NEWINVOKESPECIAL;
        GeneratorAdapter code = addMethod(host, ACC_PUBLIC | ACC_STATIC | ACC_SYNTHETIC, bridgeName, bridgeType);
        if (constructs) {
            code.newInstance(owner);
            code.dup();
        } else if (body.getTag() != H_INVOKESTATIC) {
            wanted = join(new Type[] {owner}, wanted);
        }
        for (int i = 0; i < given.length; i++) {
            code.loadArg(i);
            convert(code, given[i], wanted[i]);
        }
        int invoke = switch (body.getTag()) {
            case H_INVOKESTATIC -> INVOKESTATIC;
            case H_INVOKEVIRTUAL -> INVOKEVIRTUAL;
            case H_INVOKEINTERFACE -> INVOKEINTERFACE;
            default -> INVOKESPECIAL;
        };
        code.visitMethodInsn(invoke, body.getOwner(), body.getName(), body.getDesc(), body.isInterface());
        convert(code, constructs ? owner : Type.getReturnType(body.getDesc()), exact.getReturnType());
        code.returnValue();
    }

    /** `make` takes the call site's place, and keeps what the lambda captures in fields. */
    private void addFactory() {
        GeneratorAdapter code = addMethod(lambda, ACC_PRIVATE, "<init>", "()V");
        code.loadThis();
        code.visitMethodInsn(INVOKESPECIAL, "java/lang/Object", "<init>", "()V", false);
        code.returnValue();

        code = addMethod(lambda, ACC_STATIC, "make", site.desc);
        code.newInstance(self);
        code.dup();
        code.visitMethodInsn(INVOKESPECIAL, lambda.name, "<init>", "()V", false);
        for (int i = 0; i < captured.length; i++) {
            lambda.visitField(ACC_PRIVATE, "f" + i, captured[i].getDescriptor(), null, null);
            code.dup();
            code.loadArg(i);
            code.putField(self, "f" + i, captured[i]);
        }
        code.returnValue();
    }

    private void addInterfaceMethod(Type signature) {
        GeneratorAdapter code = addMethod(lambda, ACC_PUBLIC, site.name, signature.getDescriptor());
        for (int i = 0; i < captured.length; i++) {
            code.loadThis();
            code.getField(self, "f" + i, captured[i]);
        }
        Type[] parameters = signature.getArgumentTypes();
        for (int i = 0; i < parameters.length; i++) {
            code.loadArg(i);
            convert(code, parameters[i], exact.getArgumentTypes()[i]);
        }
        code.visitMethodInsn(INVOKESTATIC, host.name, bridgeName, bridgeType, (host.access & ACC_INTERFACE) != 0);
        convert(code, exact.getReturnType(), signature.getReturnType());
        code.returnValue();
    }

    private static GeneratorAdapter addMethod(ClassNode owner, int access, String name, String type) {
        return new GeneratorAdapter(owner.visitMethod(access, name, type, null, null), access, name, type);
    }

    private static Type[] join(Type[] first, Type[] second) {
        return Stream.concat(Arrays.stream(first), Arrays.stream(second)).toArray(Type[]::new);
    }

    /** Converts the value on top of the operand stack. */
    private static void convert(GeneratorAdapter code, Type from, Type to) {
        boolean fromObject = from.getSort() >= Type.ARRAY;
        boolean toObject = to.getSort() >= Type.ARRAY;
        if (from.equals(to)) {
            return;
        } else if (to.getSort() == Type.VOID) {
            code.visitInsn(from.getSize() == 2 ? POP2 : POP);
        } else if (fromObject && toObject) {
            code.checkCast(to);
        } else if (toObject) {
            code.valueOf(from);
        } else if (fromObject) {
            code.unbox(to);
        } else {
            code.cast(from, to);
        }
    }
}
