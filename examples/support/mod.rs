//! Just enough Vulkan boilerplate to keep the demo, the scenarios and the benchmark short.
//!
//! A [`Gpu`] names and owns every object made through it, and destroys what is left when a
//! [`Gpu::scope`] ends or the device goes. Nothing here synchronises on the caller's behalf or
//! checks that a handle is alive: the programs exist to get those things right and wrong.

#![allow(dead_code, unused_imports, reason = "each program uses a part of this")]

mod buffer;
mod commands;
mod descriptor;
mod device;
mod image;
mod instance;
mod pass;
mod pipeline;
mod queue;
mod screen;
mod shader;
mod sync;

pub use buffer::{Buffer, Place};
pub use commands::Cmd;
pub use descriptor::Binding;
pub use device::{Gpu, Need};
pub use image::{COLOR_FORMAT, DEPTH_FORMAT, Image, ImageDesc};
pub use instance::Instance;
pub use pass::{Attachment, Pass, Rendering};
pub use pipeline::{FULL_SCREEN_TRIANGLE, Graphics, Pipeline, WHITE};
pub use queue::Batch;
pub use screen::Screen;
pub use shader::spirv;
pub use sync::Use;

/// Ends a program that cannot run on this driver, with the status that test harnesses call "skipped".
pub fn skip(reason: &str) -> ! {
    eprintln!("skipped: {reason}");
    std::process::exit(77)
}

pub fn bytes_of(words: &[u32]) -> &[u8] {
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}
