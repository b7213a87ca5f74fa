//! All that depends on the processor. Each architecture offers the same names.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;

#[cfg(target_arch = "arm")]
mod arm;
#[cfg(target_arch = "arm")]
pub use arm::*;

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "arm"),
    any(target_os = "linux", target_os = "android"),
)))]
compile_error!("Stackbeat supports Linux and Android, on x86_64, arm64 and 32-bit Arm");
