//! A real binary with debug information, for scripted calls to claim as their origin.

use crate::desk::Desk;
use std::sync::LazyLock;
use vkwitness::finding::Frame;

pub const SOURCE_FILE: &str = "passes.c";
pub const GUILTY_LINE: &str = "barrier(image, UNDEFINED, TRANSFER_SRC);";

const REST_OF_PROGRAM: &str = r#"#include <stdio.h>
enum { image, UNDEFINED, TRANSFER_SRC };
void barrier(int a, int b, int c) { printf("%lu", (unsigned long)__builtin_return_address(0)); }
void to_source(void);
int main(void) { to_source(); }
"#;

pub fn source_text() -> String {
    format!("void to_source(void) {{\r\n\t{GUILTY_LINE}\r\n}}\r\n")
}

/// The return address of the guilty line, whose file has a relative path.
pub static CALL_SITE: LazyLock<Frame> = LazyLock::new(|| {
    let (desk, module) = (Desk::empty(), concat!(env!("CARGO_TARGET_TMPDIR"), "/passes"));
    desk.write(SOURCE_FILE, source_text());
    desk.write("rest.h", REST_OF_PROGRAM);
    let options = "-g -no-pie -Wl,--build-id=none -fdebug-prefix-map=$(pwd -P)= -include rest.h";
    let address = desk.shell(&format!("cc {options} {SOURCE_FILE} -o '{module}'; '{module}'"));
    Frame { module: module.into(), offset: address.parse().unwrap(), ..Frame::default() }
});
