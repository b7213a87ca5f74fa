"""Follows the machine code of all that may run in a signal handler. It fails if that can reach a
panic, an allocator, thread-local storage, or a function of libc's that is not allowed here by name.

Every function of the sampler is a starting point, so a new one needs no entry here. For that the
sampler is built from a copy without `#[inline]`, which gives each function code of its own, and a
generic one must have an instance. Then faults are planted in a second copy, and each must be found.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from call_graph import THREAD_LOCAL, CallGraph

TARGET = sys.argv[1] if len(sys.argv) > 1 else None
FOR_TARGET = ["--target", TARGET] if TARGET else []
FOLDER = Path("target/checks/handler-safety").resolve()

# A function that takes an `Ordering` stays inline. It could panic for one that no caller passes.
INLINE = re.compile(r"#\[inline(\(always\))?\](?=\s*(pub|unsafe|const|fn)\b(?![^{]*: Ordering))")

FORBIDDEN = r"core::panicking::.*|.*rust_begin_unwind|.*__rust_(de|re)?alloc(_zeroed)?"
ALLOWED = (
    # POSIX lists these as async-signal-safe.
    "bcmp|memcmp|memcpy|memmove|memset|strlen|pthread_self|sigaction"
    # errno has a fixed place.
    "|__errno|__errno_location"
    # These run only once something else has panicked.
    "|_Unwind_Resume|core::panicking::panic_(cannot_unwind|in_cleanup)"
)
# libc only indexes a table or claims a word in it. Setting a key beyond the 32nd makes glibc
# allocate, which the documentation of `enter_function` says.
KEYS = "pthread_(getspecific|setspecific|key_create|key_delete)"
# glibc's are each a bare system call.
BARE_CALLS = "getppid|gete?[ug]id|getrlimit|munlock|__sigaction"
INTERPOSING = (
    f"{KEYS}|{BARE_CALLS}"
    # These are data, or only read it.
    "|environ|program_invocation_name|__ehdr_start|_end|__asan_init|getauxval"
    # These ask the loader, but only before the library's constructor has finished.
    "|stackbeat_preload::(process::join|real::look_up|real::find_hooks)"
    # These serve `dlopen`, `mlockall` and `pthread_create`, which no handler may call anyway.
    "|stackbeat_preload::real::oldest_version"
    "|stackbeat_preload::locks::other_interposer|stackbeat_launch::hotspot::attach"
)

# A crate, a pattern for the functions to start from, and one for what else they may call.
Rule = tuple[str, str, str]
SAMPLER_RULES = [
    # All but those of the next two rules. Printing and parsing a number are Rust's own code.
    # HotSpot keeps its record of a thread under a key, which its own handlers read too.
    (
        "stackbeat_sampler",
        "^(?!.*(::calls::|learn_processor|core::(fmt|str)::)).*stackbeat_",
        "pthread_getspecific",
    ),
    # Only `launch` calls `learn_processor`, whose `getauxval` reads data but may set errno.
    ("stackbeat_sampler", "::arch::", "getauxval"),
    # The hooks of timed calls, and any function that is exported by a plain name.
    ("stackbeat_sampler", r"::calls::|^\w+$", KEYS),
    ("handler_safety", "^instances$", ""),
    *(("stackbeat_launch", f"fork::{name}$", "") for name in ("before", "in_parent", "in_child")),
    ("stackbeat_launch", "sigchain::guard_chained_handler$", ""),
]
PRELOAD_RULES = [
    ("stackbeat_preload", "actions::on_sigprof$", "pthread_getspecific"),
    ("stackbeat_preload", "process::before_fork$", ""),
    ("stackbeat_preload", "process::in_child$", f"{KEYS}|{BARE_CALLS}"),
    ("stackbeat_preload", "generated_code::in_child$", ""),
    ("stackbeat_preload", "hooks::(enter|exit)_named$", INTERPOSING),
    # All that it exports, `__cyg_profile_func_enter` included.
    ("stackbeat_preload", r"^(?!stackbeat_)\w+$", INTERPOSING),
]
# These are followed in libstackbeat.a, as it is shipped.
LIBRARY_RULES = [
    ("stackbeat", "^stackbeat_enter_function$", KEYS),
    ("stackbeat", "^stackbeat_exit_function$", KEYS),
    ("stackbeat", "^stackbeat_push_frame$", ""),
    ("stackbeat", "heap::lock::before_fork$", ""),
    ("stackbeat", "heap::lock::in_parent$", ""),
    ("stackbeat", "heap::lock::in_child$", ""),
    ("stackbeat", "app_sandbox::before_fork$", ""),
    ("stackbeat", "app_sandbox::in_parent$", ""),
    ("stackbeat", "app_sandbox::in_child$", ""),
    # It leads on to all that the new thread runs before the host's routine.
    ("stackbeat", "brief_threads::create_thread$", KEYS),
]

# A file, a pattern for the line after which to plant, the code, and what the check must then say.
PLANTS = [
    (
        "src/unwind/cfi/expression.rs",
        r"fn combine\(.*\{",
        "core::hint::black_box(unsafe { libc::malloc(1) });",
        r"-> malloc$",
    ),
    (
        "src/sample/tracer.rs",
        r"fn make_call\(.*\{",
        "core::hint::black_box([1, 2][core::hint::black_box(1)]);",
        r"make_call -> core::panicking::panic_bounds_check$",
    ),
    (
        "src/calls/named.rs",
        r"fn exit\(.*\{",
        "unsafe { libc::pthread_mutex_lock(function as _) };",
        r"named::exit -> pthread_mutex_lock$",
    ),
    (
        "src/units.rs",
        r"impl Nanos \{",
        "#[inline] pub fn never_called(self, parts: u64) -> u64 { self.0 / parts }",
        r"never_called -> core::panicking::.*div_by_zero$",
    ),
    (
        "src/units.rs",
        r"impl Nanos \{",
        "pub fn never_instantiated<T>() {}",
        r"never_instantiated has no instance",
    ),
    (
        "launch/src/fork.rs",
        r"fn in_child\(.*\{",
        "unsafe { libc::fflush(core::ptr::null_mut()) };",
        r"fork::in_child -> fflush$",
    ),
    (
        "cli/preload/actions.rs",
        r"fn on_sigprof\(.*\{",
        (
            '#[allow(named_asm_labels)] unsafe { core::arch::asm!(".pushsection .tbss", '
            '"planted: .zero 1", ".popsection", ".reloc ., BFD_RELOC_NONE, planted") };'
        ),
        rf"on_sigprof -> {THREAD_LOCAL}$",
    ),
]


def cargo(folder: Path, *arguments: str, **variables: str) -> list[Path]:
    """Runs a build, and returns the archives of all its crates."""
    command = ["cargo", *arguments, "--release", "--quiet", *FOR_TARGET]
    command += ["--message-format=json-render-diagnostics"]
    output = subprocess.check_output(command, cwd=folder, env=os.environ | variables)
    files = (file for line in output.splitlines() for file in json.loads(line).get("filenames", []))
    return [Path(file) for file in files if file.endswith((".rlib", ".a"))]


def build_checks(tree: Path, *arguments: str, **variables: str) -> list[Path]:
    # With link-time optimisation the archives would hold no machine code. And only an incremental
    # build makes no small function inline of its own accord.
    variables |= {"CARGO_PROFILE_RELEASE_LTO": "false", "CARGO_INCREMENTAL": "1"}
    return cargo(tree / "checks", *arguments, **variables)


def copy_tree(name: str, plants: list[tuple[str, str, str, str]]) -> Path:
    """Copies the sources, leaving alone each file that is the same, so that cargo does too."""
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*.rs", "*Cargo.*"]
    for copy in list((FOLDER / name).glob("src/**/*.rs")):
        if not copy.relative_to(FOLDER / name).exists():
            copy.unlink()
    for file in map(Path, subprocess.check_output(command, text=True).splitlines()):
        if not file.exists():
            continue
        text = file.read_text()
        for _, pattern, code, _ in (plant for plant in plants if plant[0] == str(file)):
            text, count = re.subn(pattern, lambda line, code=code: line[0] + code, text, count=1)
            if count == 0:
                sys.exit(f"{file} has no `{pattern}` to plant a fault after")
        if file.parts[0] == "src":
            text = INLINE.sub("", text)
        copy = FOLDER / name / file
        if not copy.exists() or copy.read_text() != text:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(text)
    return FOLDER / name


def violations(graph: CallGraph, rules: list[Rule]) -> Iterator[str]:
    for crate, pattern, allowed in rules:
        starts = graph.find(crate, pattern)
        if not starts:
            yield f"No function of {crate} matches {pattern}"
        for route in graph.routes(starts, FORBIDDEN, f"{ALLOWED}|{allowed}"):
            yield " -> ".join(route)


def unchecked_functions(tree: Path) -> Iterator[str]:
    """The sampler's public functions that have no machine code even when nothing is inlined."""
    variables = {"CARGO_PROFILE_RELEASE_OPT_LEVEL": "0", "RUSTFLAGS": "-Clink-dead-code"}
    archives = build_checks(tree, "build", "-p", "handler-safety", **variables)
    names = set(CallGraph(archives).names.values())
    sampler = next(file for file in archives if "stackbeat_sampler" in file.name)
    # The files that were compiled for this target.
    listing = sampler.with_stem(sampler.stem.removeprefix("lib")).with_suffix(".d").read_text()
    for file in sorted(set(re.findall(r"\bsrc/\S+\.rs", listing))):
        module = re.sub(r"(/mod|/lib)?\.rs$", "", file).replace("src", "stackbeat_sampler", 1)
        in_module = [name for name in names if module.replace("/", "::") + "::" in name]
        code = re.sub(r"(?s)#\[cfg\(test\)\]\s*mod \w+ \{.*", "", (tree / file).read_text())
        for function in re.findall(r"\bpub (?:const |unsafe |extern \"C\" )*fn (\w+)", code):
            if not any(re.search(rf"::{function}(::<.*)?$", name) for name in in_module):
                yield f"{file}: {function} has no instance. Call it in checks/handler-safety/lib.rs"


def problems(tree: Path) -> Iterator[str]:
    yield from unchecked_functions(tree)
    archives = build_checks(tree, "build", "-p", "handler-safety")
    if not TARGET:
        archives += build_checks(tree, "rustc", "-p", "stackbeat-preload", "--crate-type=rlib")
    rust = subprocess.check_output(["rustc", "--print=target-libdir", *FOR_TARGET], text=True)
    for crate in "core", "compiler_builtins":
        archives += Path(rust.strip()).glob(f"lib{crate}-*.rlib")
    rules = SAMPLER_RULES + ([] if TARGET else PRELOAD_RULES)
    yield from violations(CallGraph(sorted(set(archives))), rules)


def library_problems() -> Iterator[str]:
    # The build of `make test`. Any other turns on other features, and would start all over.
    targets = ["--workspace", "--lib", "--bins", "--tests", "--examples"]
    archives = [file for file in cargo(Path(), "build", *targets) if file.name == "libstackbeat.a"]
    return violations(CallGraph(archives), LIBRARY_RULES)


def main() -> None:
    found = [*problems(copy_tree("clean", [])), *([] if TARGET else library_problems())]
    if found:
        sys.exit("Handler code is not safe:\n" + "\n".join(found))
    if TARGET:
        print(f"Handler code is safe on {TARGET}.")
        return
    found = list(problems(copy_tree("planted", PLANTS)))
    for file, _, code, finding in PLANTS:
        if not any(re.search(finding, problem) for problem in found):
            sys.exit(f"The check misses `{code}` in {file}. It found:\n" + "\n".join(found))
    print(f"Handler code is safe, and the check finds all {len(PLANTS)} planted faults.")


if __name__ == "__main__":
    main()
