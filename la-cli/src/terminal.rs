//! Messages and progress bars on standard error.

use std::fmt::Display;
use std::io::Write;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Tells the user something that does not stop the command.
pub fn note(message: impl Display) {
    say("note", message);
}

/// Tells the user why the command stopped.
pub fn error(message: impl Display) {
    say("error", message);
}

fn say(kind: &str, message: impl Display) {
    let lines: Vec<String> = message.to_string().lines().map(printable).collect();
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "{kind}: {}", lines.join("\n"));
}

/// Text from a user's file, with the characters that would steer a terminal spelt out.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A bar that counts up to `total` of `unit`, drawn only on a terminal and cleared when dropped.
pub fn progress_bar(total: usize, unit: &'static str) -> ProgressBar {
    let template = "{bar:32} {human_pos}/{human_len} {prefix}, {eta} left {msg}";
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(total as u64).with_style(style).with_prefix(unit).with_finish(ProgressFinish::AndClear)
}

/// Prints the library's warnings, such as why `auto` left the GPU, as notes.
pub fn show_library_warnings() {
    struct Notes;
    impl log::Log for Notes {
        fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
            metadata.level() <= log::Level::Warn
        }
        fn log(&self, record: &log::Record<'_>) {
            note(record.args());
        }
        fn flush(&self) {}
    }
    if log::set_logger(&Notes).is_ok() {
        log::set_max_level(log::LevelFilter::Warn);
    }
}
