//! Leaving no partial output behind on a signal, a panic or a failed allocation.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::failure::Exit;
use crate::terminal;

/// Held by the thread that is ending the process.
static LEAVING: Mutex<()> = Mutex::new(());
static ABORTED: AtomicBool = AtomicBool::new(false);

pub fn leave_cleanly() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = panic.payload_as_str().unwrap_or("no message");
        terminal::error(format!("a fault in manylane itself, at {place}: {cause}"));
        leave(Exit::Fault)
    }));
    keeping_ignored_signals(|| {
        if let Err(cause) = ctrlc::set_handler(on_signal) {
            terminal::note(format!("an interruption may leave hidden files among the outputs: {cause}"));
        }
    });
    #[cfg(unix)]
    // SAFETY: the handler does only what is allowed in one.
    unsafe {
        libc::signal(libc::SIGABRT, on_abort as *const () as libc::sighandler_t);
    }
}

/// Never returns while another thread is ending the process, whose discarded files would read as write faults.
pub fn yield_to_leaving() {
    drop(LEAVING.lock());
}

fn on_signal() {
    if ABORTED.load(Ordering::SeqCst) {
        // The message needs memory, so the files go first.
        la_io::discard_unfinished();
        terminal::error("stopped, most likely because memory ran out");
        leave(Exit::Fault)
    }
    leave(Exit::Interrupted)
}

/// Rust aborts when an allocation fails. This hands over to [`on_signal`], which has a thread of its own.
#[cfg(unix)]
extern "C" fn on_abort(_: libc::c_int) {
    ABORTED.store(true, Ordering::SeqCst);
    // SAFETY: these calls take no pointers, and POSIX allows each of them in a signal handler.
    unsafe {
        // The alarm ends the process if this thread holds a lock that the other needs.
        libc::alarm(10);
        libc::kill(libc::getpid(), libc::SIGTERM);
        loop {
            libc::pause();
        }
    }
}

fn leave(exit: Exit) -> ! {
    let _leaving = LEAVING.lock();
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
