//! Things a process may do that break write tracking by page faults.

use std::io::{Read, Seek, Write};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst};

use crate::scene::{Scene, pattern};
use crate::support::{Buffer, bytes_of};

scenarios! { Mapping: read_into_mapping, own_segv_handler, blocked_signals, forks }

const WORDS: usize = 8 * 1024;

/// Three frames in which `store` puts new words into a mapping.
fn each_frame(s: &Scene, store: impl Fn(Buffer, &[u32])) {
    let buffer = s.host_buffer("mapping", WORDS as u64 * 4);
    for frame in 1..=3 {
        let words = pattern(frame, WORDS);
        store(buffer, &words);
        s.expect(buffer, &words);
    }
}

fn read_into_mapping(s: &Scene) {
    each_frame(s, |buffer, words| {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes_of(words)).unwrap();
        file.rewind().unwrap();
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(buffer.mapped.cast(), buffer.size as usize) };
        file.read_exact(bytes).expect("read() into mapped memory");
        s.flush(buffer);
    });
}

/// The handler is installed after mapping, and takes any fault but its own for a crash.
fn own_segv_handler(s: &Scene) {
    static GUARD_PAGE: AtomicUsize = AtomicUsize::new(0);
    static FAULTS: AtomicU32 = AtomicU32::new(0);

    extern "C" fn on_fault(_: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
        let address = unsafe { (*info).si_addr() };
        if address as usize != GUARD_PAGE.load(SeqCst) {
            std::process::abort();
        }
        FAULTS.fetch_add(1, SeqCst);
        unsafe { libc::mprotect(address, 1, libc::PROT_READ | libc::PROT_WRITE) };
    }

    FAULTS.store(0, SeqCst);
    each_frame(s, |buffer, words| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_fault as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        assert_eq!(libc::sigaction(libc::SIGSEGV, &action, std::ptr::null_mut()), 0);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let guard = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0);
        GUARD_PAGE.store(guard as usize, SeqCst);
        guard.cast::<u8>().write_volatile(1);
        libc::munmap(guard, 1);
        s.write(buffer, words);
    });
    assert_eq!(FAULTS.load(SeqCst), 3);
}

fn blocked_signals(s: &Scene) {
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        assert_eq!(libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut()), 0);
    }
    each_frame(s, |buffer, words| s.write(buffer, words));
}

/// While a child lives, the parent's pages are copied on write: the GPU must follow the parent.
fn forks(s: &Scene) {
    each_frame(s, |buffer, words| {
        let (mut reader, writer) = std::io::pipe().unwrap();
        s.write(buffer, &words[..WORDS / 2]);
        let child = unsafe { libc::fork() };
        if child == 0 {
            drop(writer);
            let _ = reader.read(&mut [0]);
            unsafe { libc::_exit(42) };
        }
        assert!(child > 0, "fork failed");
        s.write(buffer.slice(buffer.size / 2, buffer.size / 2), &words[WORDS / 2..]);
        s.show(buffer, words);
        drop(writer);
        let mut status = 0;
        assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
        assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 42);
    });
}
