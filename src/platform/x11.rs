//! Whether a key is down, asked of the X server over a connection of our own.

use crate::platform::Key;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::ConnectionExt;
use x11rb::rust_connection::RustConnection;

pub struct Keyboard {
    connection: RustConnection,
    /// Every physical key that has the symbol.
    codes: Vec<u8>,
}

impl Keyboard {
    pub fn watching(key: Key) -> Result<Self, Box<dyn std::error::Error>> {
        let symbols = match key {
            Key::Function(number) => [0xffbd + u32::from(number); 2],
            Key::Tab => [0xff09; 2],
            Key::Control => [0xffe3, 0xffe4],
        };
        let (connection, _screen) = RustConnection::connect(None)?;
        let all = connection.setup().min_keycode..=connection.setup().max_keycode;
        let mapping = connection.get_keyboard_mapping(*all.start(), all.len() as u8)?.reply()?;
        let rows = mapping.keysyms.chunks(mapping.keysyms_per_keycode.max(1).into());
        let codes =
            all.zip(rows).filter(|(_, row)| symbols.contains(&row[0])).map(|it| it.0).collect();
        Ok(Self { connection, codes })
    }

    /// `None` once the server has gone.
    pub fn is_down(&self) -> Option<bool> {
        let down = self.connection.query_keymap().ok()?.reply().ok()?.keys;
        Some(self.codes.iter().any(|code| down[usize::from(code / 8)] >> (code % 8) & 1 != 0))
    }
}
