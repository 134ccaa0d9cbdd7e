//! From a return address to the program's own line, with binaries that the C compiler makes.

use crate::desk::Desk;
use std::fs;
use vkwitness::finding::{Frame, Source};
use vkwitness::query::Symbolizer;

const BUILD_ID: &str = "0123456789abcdef";
const WRAPPER: &str = r#"#include <stdio.h>
__attribute__((noinline)) void layer(void) { printf("%lu", (unsigned long)__builtin_return_address(0)); }
static inline __attribute__((always_inline)) void wrapper(void) { layer(); }
"#;
const PROGRAM: &str = r#"#include "vulkan_funcs.hpp"
static inline __attribute__((always_inline)) void transition(void) {
    wrapper();
}
int main(void) {
    transition();
    return 0;
}
"#;

/// Builds the program, and gives the frame of its call into the layer.
fn built() -> Option<(Desk, Frame)> {
    crate::peer::tool("objcopy")?;
    let desk = Desk::empty();
    desk.write("vulkan_funcs.hpp", WRAPPER);
    desk.write("game.c", PROGRAM);
    let address = desk
        .shell(&format!("cc -g -O2 -no-pie -Wl,--build-id=0x{BUILD_ID} game.c -o game; ./game"));
    let module = desk.path("game").to_str().unwrap().into();
    let frame = Frame {
        module,
        build_id: Some(BUILD_ID.into()),
        offset: address.parse().unwrap(),
        ..Frame::default()
    };
    Some((desk, frame))
}

fn stack(desk: &Desk, frame: &Frame) -> String {
    let start_up =
        Frame { module: "/lib/libc.so.6".into(), build_id: Some("00".into()), ..Frame::default() };
    let mut source = Source { frame: frame.clone(), callers: vec![start_up] };
    let mut symbolizer = Symbolizer::new(&[desk.path("symbols")]);
    symbolizer.resolve_source(&mut source);
    let once = source.clone();
    symbolizer.resolve_source(&mut source);
    assert_eq!(source, once);
    let frames = [vec![source.frame], source.callers].concat().into_iter();
    Vec::from_iter(
        frames.map(|it| format!("{}:{}", it.function.unwrap_or_default(), it.line.unwrap_or(0))),
    )
    .join(" ")
}

const WHOLE: &str = "transition:3 main:6";

#[test]
fn inlined_calls_become_callers_and_wrappers_are_dropped() {
    let Some((desk, frame)) = built() else { return };
    assert_eq!(stack(&desk, &frame), WHOLE);
}

#[test]
fn separate_debug_files_are_found_by_link_and_by_build_id() {
    let Some((desk, frame)) = built() else { return };
    desk.shell("objcopy --only-keep-debug game game.debug; objcopy --strip-debug --add-gnu-debuglink=game.debug game",
    );
    assert_eq!(stack(&desk, &frame), WHOLE);
    desk.shell("mkdir -p symbols/.build-id/01; mv game.debug aside");
    assert_eq!(stack(&desk, &frame), "main:0");
    desk.shell(&format!("mv aside symbols/.build-id/01/{}.debug; rm game", &BUILD_ID[2..]));
    assert_eq!(stack(&desk, &frame), WHOLE);
}

#[test]
fn another_build_gives_no_line() {
    let Some((desk, frame)) = built() else { return };
    fs::create_dir(desk.path("symbols")).unwrap();
    desk.shell("mv game old; cc -g -O2 -no-pie -Wl,--build-id=0xfedcba98 game.c -o game");
    assert_eq!(stack(&desk, &frame), ":0");
    desk.shell("mv old symbols/game");
    assert_eq!(stack(&desk, &frame), WHOLE);
}
