//! What the library sets up as it is loaded, so that no later call needs the host's `malloc`.
//! It starts nothing, unless `STACKBEAT_OPTIONS` is set.

use stackbeat_engine::headroom;

use crate::heap::{self, Heap};

#[global_allocator]
static HEAP: Heap = Heap::new();

/// This comes before the constructors of a program that this is linked into, which may call us.
#[used]
#[unsafe(link_section = ".init_array.00099")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    headroom::use_own_heap(|bytes| HEAP.set_aside(bytes));
    heap::watch_forks();
    #[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
    ask_for_static_thread_locals();
    profiler::bindings::start_from_environment();
}

/// In a library from `dlopen`, glibc allocates each thread's thread-locals at their first use, and
/// ends the process if it cannot. But if the library has a TLS descriptor, glibc puts them all in
/// the 512 bytes that each thread has to spare, where they fit. On arm64 the compiler makes one.
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
#[inline(never)]
fn ask_for_static_thread_locals() {
    // SAFETY: the instructions are jumped over. Only their relocation matters.
    unsafe {
        std::arch::asm!(
            ".pushsection .tbss.stackbeat_described,\"awT\",@nobits",
            "3: .zero 1",
            ".popsection",
            "jmp 2f",
            "leaq 3b@tlsdesc(%rip), %rax",
            "call *3b@tlscall(%rax)",
            "2:",
            options(att_syntax, nostack, preserves_flags),
        );
    }
}
