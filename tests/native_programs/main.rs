//! Native programs that do what real ones do to signals, threads, descriptors and memory. Each runs
//! under a deadline, and most run both under `stackbeat record` and embedded through the C API.

mod c_api;
mod child_processes;
mod command_lines;
#[cfg(target_arch = "x86_64")]
mod cycle_counter;
mod distro_programs;
mod elapsed_time;
mod fork_exec_and_exit;
mod go_programs;
mod job_control;
mod kills_and_full_disks;
mod layered;
mod locks_and_threads;
mod memory_limits;
mod moved_code;
mod odd_stacks;
mod output_files;
mod process_isolation;
mod record_command;
mod remote_unwinding;
mod sandboxes;
mod sanitizers;
mod signals;
mod sleeps_and_errno;
mod thread_names;
mod unwind_tables;
mod vanishing_files;
mod weights;
mod whole_stacks;
