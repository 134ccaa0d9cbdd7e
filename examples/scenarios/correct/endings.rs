//! Programs that die without warning after a known number of calls.

use crate::scene::Scene;

scenarios! { Ending: ends_by_sigkill, ends_by_sigsegv, ends_by_abort, ends_by_exit }

/// Two frames, 250 `vkGetFenceStatus`, and 1,000 `vkCmdSetLineWidth` in an unfinished recording.
fn calls_then(s: &Scene, die: impl FnOnce()) {
    // These deaths are no reason for a core file.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    s.screen.blank_frame();
    s.screen.blank_frame();
    let fence = s.fence("never signalled");
    for _ in 0..250 {
        assert_eq!(unsafe { s.get_fence_status(fence) }, Ok(false));
    }
    s.record(|cmd| {
        for _ in 0..1000 {
            unsafe { s.cmd_set_line_width(cmd.handle, 1.0) };
        }
        die();
    });
    unreachable!("the process survived");
}

fn ends_by_sigkill(s: &Scene) {
    calls_then(s, || _ = unsafe { libc::raise(libc::SIGKILL) });
}

fn ends_by_sigsegv(s: &Scene) {
    calls_then(s, || unsafe { std::ptr::dangling_mut::<u32>().write_volatile(0) });
}

fn ends_by_abort(s: &Scene) {
    calls_then(s, || std::process::abort());
}

fn ends_by_exit(s: &Scene) {
    calls_then(s, || unsafe { libc::_exit(7) });
}
