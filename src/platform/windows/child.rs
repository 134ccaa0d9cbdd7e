//! Runs the program and outlives Ctrl-C, which the console gives to the program too.

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::process::Command;
use windows_sys::Win32::Foundation::WAIT_TIMEOUT;
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

/// The program's exit status; one that does not fit a byte, such as a crash's, becomes 255.
pub fn run_to_end(command: &mut Command) -> io::Result<u8> {
    ctrlc::set_handler(|| {}).map_err(io::Error::other)?;
    Ok(command.status()?.code().and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX))
}

/// An exception's code does not fit in an exit status.
pub fn fatal_signal(status: u8) -> Option<&'static str> {
    (status == u8::MAX).then_some("an exception")
}

pub fn is_running(process: u32) -> bool {
    // SAFETY: the handle is null or new, and is waited on while it is open.
    unsafe {
        let opened = HandleOrNull::from_raw_handle(OpenProcess(PROCESS_SYNCHRONIZE, 0, process));
        OwnedHandle::try_from(opened)
            .is_ok_and(|handle| WaitForSingleObject(handle.as_raw_handle(), 0) == WAIT_TIMEOUT)
    }
}

pub fn shield_from_interrupts(command: &mut Command) {
    std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP);
}
