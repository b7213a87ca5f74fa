//! Where messages go when no Java caller is there to take an exception.

#[cfg(target_os = "android")]
pub fn init() {
    let config = android_logger::Config::default().with_tag("stackbeat");
    android_logger::init_once(config.with_max_level(log::LevelFilter::Warn));
}

#[cfg(not(target_os = "android"))]
pub fn init() {
    use std::io::Write;

    struct StandardError;

    impl log::Log for StandardError {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            let _ = writeln!(std::io::stderr(), "stackbeat: {}", record.args());
        }

        fn flush(&self) {}
    }

    if log::set_logger(&StandardError).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}
