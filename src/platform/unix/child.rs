//! Runs the program as a shell would, passing signals on and outliving them.

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::siginfo::Cause;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

/// A handler of ours would undo `nohup`: the program inherits only what is ignored.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: it only reads the current action, into zeroed memory.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The program's exit status, or 128 plus the signal that ended it.
pub fn run_to_end(command: &mut Command) -> io::Result<u8> {
    let passed_on = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]
        .into_iter()
        .filter(|signal| !is_ignored(*signal));
    let mut signals = SignalsInfo::<WithOrigin>::new(passed_on.chain([SIGCHLD]))?;
    let mut child = command.spawn()?;
    let process = rustix::process::Pid::from_child(&child);
    let waker = signals.handle();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // The terminal's signals reach the whole process group, and so the program, already.
            for origin in
                signals.forever().filter(|it| it.signal != SIGCHLD && it.cause != Cause::Kernel)
            {
                let signal = rustix::process::Signal::from_named_raw(origin.signal);
                signal.map(|signal| rustix::process::kill_process(process, signal));
            }
            // Our handlers stay installed, so that a second Ctrl-C does not cost the files.
            std::mem::forget(signals);
        });
        let status = child.wait();
        waker.close();
        status.map(|status| {
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8
        })
    })
}

/// The name of the signal behind an exit status, if it is a crash and not a request to stop.
pub fn fatal_signal(status: u8) -> Option<&'static str> {
    use signal_hook::consts::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGTRAP};
    let signal = i32::from(status) - 128;
    let is_fatal = [SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV, SIGTRAP].contains(&signal);
    signal_hook::low_level::signal_name(signal).filter(|_| is_fatal)
}

pub fn is_running(process: u32) -> bool {
    let process = rustix::process::Pid::from_raw(process as i32);
    process.is_some_and(|process| rustix::process::test_kill_process(process).is_ok())
}

/// Keeps the terminal's Ctrl-C from reaching the command.
pub fn shield_from_interrupts(command: &mut Command) {
    std::os::unix::process::CommandExt::process_group(command, 0);
}
