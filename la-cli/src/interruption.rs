//! Leaving no partial output behind on a signal or a panic.

use crate::failure::Exit;
use crate::terminal;

pub fn leave_cleanly() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = panic.payload_as_str().unwrap_or("no message");
        terminal::error(format!("a fault in manylane itself, at {place}: {cause}"));
        leave(Exit::Fault)
    }));
    keeping_ignored_signals(|| {
        if let Err(cause) = ctrlc::set_handler(|| leave(Exit::Interrupted)) {
            terminal::note(format!("an interruption may leave hidden files among the outputs: {cause}"));
        }
    });
}

fn leave(exit: Exit) -> ! {
    la_io::discard_unfinished();
    std::process::exit(exit as i32)
}

/// `nohup` and a shell's background jobs rely on a signal staying ignored.
#[cfg(unix)]
fn keeping_ignored_signals(install_handlers: impl FnOnce()) {
    // SAFETY: ignoring a signal installs no code to run.
    let ignore = |signal| unsafe { libc::signal(signal, libc::SIG_IGN) };
    let ignored: Vec<_> =
        [libc::SIGINT, libc::SIGHUP].into_iter().filter(|&signal| ignore(signal) == libc::SIG_IGN).collect();
    install_handlers();
    // Without its signal, a limit on the size of files is an ordinary write error.
    for signal in ignored.into_iter().chain([libc::SIGXFSZ]) {
        ignore(signal);
    }
}

#[cfg(not(unix))]
fn keeping_ignored_signals(install_handlers: impl FnOnce()) {
    install_handlers();
}
