//! A JVM's own record of a thread, which leads to its Java name and to the virtual thread that it
//! carries.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::fields::Fields;
use super::heap::{Heap, JavaField};
use super::layout::Layout;
use crate::sys;
use crate::units::{ProcessId, Tid};
use crate::unwind::{Memory, OwnMemory};

/// Longer names are cut.
pub const LONGEST_NAME: usize = 255;
/// A name that fills the kernel's room may be the start of a longer one.
const LONGEST_KERNEL_NAME: usize = 15;
/// Past this, a list of threads is taken to be damaged.
const MOST_THREADS: u64 = 1 << 16;

static NAME: JavaField = JavaField { class: "java/lang/Thread", name: "name" };
static NATIVE_THREAD: JavaField = JavaField { class: "java/lang/Thread", name: "eetop" };
static ID: JavaField = JavaField { class: "java/lang/Thread", name: "tid" };
static CARRIER: JavaField = JavaField { class: "java/lang/VirtualThread", name: "carrierThread" };
static CONTINUATION: JavaField = JavaField { class: "java/lang/Thread", name: "cont" };
static TASK: JavaField = JavaField { class: "jdk/internal/vm/Continuation", name: "target" };
static TASKS_THREAD: JavaField =
    JavaField { class: "java/lang/VirtualThread$VThreadContinuation$1", name: "val$vthread" };

/// One more than the pthread key under which the JVM keeps each thread's record, or 0.
static KEY: AtomicU32 = AtomicU32::new(0);

/// The address of a `JavaThread`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JavaThread(pub u64);

fn own_heap<'m>(layout: &'m Layout, memory: &'m mut OwnMemory) -> Heap<'m> {
    Heap { layout, process: ProcessId(0), memory }
}

/// The kernel's id of the thread whose `Thread.eetop` that is. If the thread may have ended, the
/// answer holds only if `eetop` is the same afterwards.
pub fn tid_of(java_thread: u64) -> Option<Tid> {
    JavaThread(java_thread).tid(&mut own_heap(Layout::get()?, &mut OwnMemory::default()))
}

/// Finds the key among the first `key_count`, if the calling thread is one of the JVM's.
pub fn learn_key(key_count: u32) {
    if KEY.load(Relaxed) == 0 {
        let is_own = |&key: &u32| tid_of(value_of(key)) == Some(sys::thread_id());
        (0..key_count).find(is_own).inspect(|key| KEY.store(key + 1, Relaxed));
    }
}

fn value_of(key: u32) -> u64 {
    // SAFETY: it only indexes a table, and gives null for a key that is not in use.
    unsafe { libc::pthread_getspecific(key as _) as u64 }
}

impl JavaThread {
    /// `None` if the calling thread runs no Java code, or may not read the heap now.
    pub fn current(heap: &mut Heap) -> Option<Self> {
        let thread = Self(value_of(KEY.load(Relaxed).checked_sub(1)?));
        ensure!(thread.0 != 0 && thread.is_live(heap));
        // With no fault handler, a read must not race with a collector that gives memory back.
        (!heap.layout.checks_handlers || thread.holds_off_collector(heap)).then_some(thread)
    }

    /// A pause waits for a thread that runs Java code or the JVM's.
    fn holds_off_collector(self, heap: &mut Heap) -> bool {
        const IN_VM: u64 = 6;
        const IN_JAVA: u64 = 8;
        let state = heap.number(self.0, heap.layout.thread.state, 4);
        matches!(state, Some(IN_VM | IN_JAVA)) && heap.epoch().is_some()
    }

    /// False for a record that the JVM is done with, and for the smaller one of a collector's thread,
    /// past which anything may lie.
    pub fn is_live(self, heap: &mut Heap) -> bool {
        // The stages up to "exiting", whose numbers moved by one in JDK 19.
        let is_early = |stage| (0xdeaa..=0xdeac).contains(&stage);
        let stage = heap.layout.thread.stage;
        stage.is_none_or(|field| heap.number(self.0, field.get(), 4).is_some_and(is_early))
    }

    pub fn tid(self, heap: &mut Heap) -> Option<Tid> {
        ensure!(self.0 != 0);
        let layout = &heap.layout.thread;
        let os_thread = heap.pointer(self.0, layout.os_thread)?;
        Some(Tid(heap.number(os_thread, layout.tid, 4)? as u32))
    }

    /// Gives the JVM's threads to `visit`, newest first, until that returns false. Threads that come
    /// and go meanwhile can make it miss some, and give addresses that are no longer those of threads.
    pub fn visit_all(
        heap: &mut Heap,
        visit: &mut dyn FnMut(&mut Heap, Self) -> bool,
    ) -> Option<()> {
        let layout = &heap.layout.thread;
        let mut link = heap.word(layout.list)?;
        let (count, array) = match layout.next {
            Some(_) => (MOST_THREADS, 0),
            None => {
                (heap.number(link, layout.list_length, 4)?, heap.pointer(link, layout.list_array)?)
            }
        };
        for index in (0..count.min(MOST_THREADS)).rev() {
            let thread = match layout.next {
                Some(next) => {
                    let following = heap.pointer(link, next.get()).filter(|_| link != 0)?;
                    core::mem::replace(&mut link, following)
                }
                None => heap.pointer(array, index * 8)?,
            };
            ensure!(visit(heap, Self(thread)));
        }
        Some(())
    }

    /// Its `java.lang.Thread`.
    fn object(self, heap: &mut Heap) -> Option<u64> {
        let layout = &heap.layout.thread;
        let field = self.0.wrapping_add(layout.object);
        let root = if layout.object_is_handle != 0 { heap.word(field)? } else { field };
        let object = heap.root(root)?;
        (heap.long(object, &NATIVE_THREAD)? == self.0).then_some(object)
    }

    /// The continuation that it runs, if ZGC vouches for that address.
    pub(super) fn vouched_continuation(self, heap: &mut Heap) -> Option<u64> {
        let object = self.object(heap)?;
        let continuation = heap.reference(object, &CONTINUATION)??;
        heap.has_good_colour(object, &CONTINUATION)?.then_some(continuation)
    }

    /// What `Thread.getName` returns. `kernel_name` may end in zeros.
    pub fn name<'b>(
        self,
        heap: &mut Heap,
        kernel_name: &[u8],
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let (epoch, object) = (heap.epoch(), self.object(heap)?);
        let string = heap.reference(object, &NAME)??;
        let name = heap.string(string, buffer)?;
        // A reference that is out of date could lead to any text of the program's.
        let kernel_name = kernel_name.split(|&byte| byte == 0).next()?;
        let agrees = name.get(..LONGEST_KERNEL_NAME).unwrap_or(name) == kernel_name;
        if !agrees {
            heap.memory.forget_copies();
            ensure!(heap.epoch()? == epoch?);
        }
        Some(name)
    }

    /// `Thread.threadId` of the virtual thread that is mounted on this one. If there is none, it may
    /// be this thread's own.
    pub fn mounted_id(self, heap: &mut Heap) -> Option<u64> {
        let layout = &heap.layout.thread;
        if let Some(field) = layout.mounted_id {
            return heap.pointer(self.0, field.get());
        }
        let root = heap.pointer(self.0, layout.mounted?.get())?;
        let current = heap.root(root)?;
        // While JDK 21 freezes or thaws a virtual thread, the carrier is the current thread.
        let carrier = heap.reference(current, &CARRIER).unwrap_or(Some(current))?;
        ensure!(heap.long(carrier, &NATIVE_THREAD)? == self.0);
        if carrier != current {
            return heap.long(current, &ID);
        }
        let continuation = heap.reference(carrier, &CONTINUATION)??;
        id_of_continuation(heap, continuation)
    }
}

/// The id of the virtual thread whose continuation that is.
pub(super) fn id_of_continuation(heap: &mut Heap, continuation: u64) -> Option<u64> {
    let task = heap.reference(continuation, &TASK)??;
    let thread = heap.reference(task, &TASKS_THREAD)??;
    heap.long(thread, &ID)
}

/// The calling thread's Java name, for code outside a handler.
pub fn own_name<'b>(kernel_name: &[u8], buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    let (layout, memory) = (Layout::get()?, &mut OwnMemory::default());
    let heap = &mut own_heap(layout, memory);
    JavaThread::current(heap)?.name(heap, kernel_name, buffer)
}
