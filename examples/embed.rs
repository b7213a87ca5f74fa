//! Profiles part of a program: `cargo run --release --example embed`, then
//! `stackbeat report embed.sbt`.

use stackbeat::Profiler;

#[inline(never)]
fn count_primes(limit: u64) -> usize {
    (2..limit).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count()
}

fn main() -> Result<(), stackbeat::Error> {
    let profiler = Profiler::builder().rate(250).file("embed.sbt").start()?;
    let primes = count_primes(3_000_000);
    let counters = profiler.stop()?;
    println!("{primes} primes, {} samples", counters.samples());
    Ok(())
}
