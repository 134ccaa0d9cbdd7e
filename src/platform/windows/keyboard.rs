//! Whether a key is down, whichever window has the focus.

use crate::platform::Key;
use windows_sys::Win32::UI::Input::KeyboardAndMouse::{
    GetAsyncKeyState, VK_CONTROL, VK_F1, VK_TAB,
};

pub struct Keyboard(u16);

impl Keyboard {
    pub fn watching(key: Key) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self(match key {
            Key::Function(number) => VK_F1 - 1 + u16::from(number),
            Key::Tab => VK_TAB,
            Key::Control => VK_CONTROL,
        }))
    }

    pub fn is_down(&self) -> Option<bool> {
        // SAFETY: it takes any number.
        Some(unsafe { GetAsyncKeyState(self.0.into()) } < 0)
    }
}
