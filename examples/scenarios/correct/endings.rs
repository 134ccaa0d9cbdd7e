//! Programs that die without warning after a known number of calls.

use crate::scene::Scene;

scenarios! { Ending:
    ends_by_sigkill, ends_by_sigsegv, ends_by_abort, ends_by_exit, ends_without_cleanup,
    ends_with_a_thread_waiting,
}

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

/// Exit handlers run, but the instance is still alive.
fn ends_without_cleanup(s: &Scene) {
    calls_then(s, || std::process::exit(0));
}

/// A call that never returns must not hold up the record of later ones.
fn ends_with_a_thread_waiting(s: &Scene) {
    let (gpu, never) = (s.gpu, s.timeline("never signalled"));
    std::thread::scope(|scope| {
        scope.spawn(|| gpu.wait_timeline(never, 1));
        std::thread::sleep(std::time::Duration::from_millis(50));
        ends_by_sigkill(s);
    });
}
