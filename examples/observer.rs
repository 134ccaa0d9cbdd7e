//! Makes harmless mistakes, and prints what a program can see of the layer's answer.
//!
//! ```text
//! observer discards    the first texel of a cleared image after each way of discarding it
//! observer messenger   what its debug messenger hears, and during which call
//! ```

#![allow(clippy::undocumented_unsafe_blocks, reason = "nearly every Vulkan call is unsafe")]

#[path = "support/mod.rs"]
mod support;

use ash::vk::{self, AttachmentLoadOp as Load, AttachmentStoreOp as Store};
use std::ffi::c_void;
use support::{Cmd, Gpu, Image, ImageDesc, Use};

/// `discard` gets an image that was just cleared, and leaves it ready to be copied from.
fn show(gpu: &Gpu, name: &str, desc: ImageDesc, discard: impl FnOnce(Cmd, Image)) {
    let (image, texels) = (gpu.image("victim", desc), gpu.host_buffer("texels", 1 << 16));
    gpu.run(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.clear(image);
        discard(cmd, image);
        cmd.download(image, texels);
        cmd.barrier(Use::COPY_DST, Use::HOST_READ);
    });
    println!("{name} {:08x}", gpu.read(texels)[0]);
}

fn discards(gpu: &Gpu) {
    let operations = [
        ("kept", Load::LOAD, Store::STORE),
        ("load", Load::DONT_CARE, Store::STORE),
        ("store", Load::LOAD, Store::DONT_CARE),
    ];
    for (kind, desc, drawn) in
        [("color", ImageDesc::COLOR, Use::COLOR), ("depth", ImageDesc::DEPTH, Use::DEPTH)]
    {
        show(gpu, &format!("{kind} barrier"), desc, |cmd, image| {
            cmd.transition(image, Use::COPY_DST.discarded(), Use::COPY_SRC)
        });
        show(gpu, &format!("{kind} legacy-barrier"), desc, |cmd, image| {
            cmd.legacy_transition(image, Use::COPY_DST.discarded(), Use::COPY_SRC);
        });
        for (name, load, store) in operations {
            let target = |image| gpu.attachment(image).load(load).store(store);
            if kind == "color" {
                show(gpu, &format!("{kind} pass-{name}"), desc, |cmd, image| {
                    cmd.render_pass(&gpu.pass(target(image), Use::COPY_DST, Use::COPY_SRC), || {});
                });
            }
            show(gpu, &format!("{kind} rendering-{name}"), desc, |cmd, image| {
                cmd.transition(image, Use::COPY_DST, drawn);
                cmd.render(target(image), || {});
                cmd.transition(image, drawn, Use::COPY_SRC);
            });
        }
    }
}

unsafe extern "system" fn hear(
    level: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT,
    _: *mut c_void,
) -> vk::Bool32 {
    let (id, message) = unsafe { ((*data).message_id_name_as_c_str(), (*data).message_as_c_str()) };
    println!(
        "{level:?} {} {}",
        id.unwrap_or_default().to_string_lossy(),
        message.unwrap_or_default().to_string_lossy()
    );
    vk::FALSE
}

fn messenger(gpu: &Gpu) {
    let utils = ash::ext::debug_utils::Instance::new(&gpu.instance.entry, &gpu.instance.raw);
    let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
        .message_severity(vk::DebugUtilsMessageSeverityFlagsEXT::ERROR)
        .message_type(vk::DebugUtilsMessageTypeFlagsEXT::VALIDATION)
        .pfn_user_callback(Some(hear));
    let messenger = unsafe { utils.create_debug_utils_messenger(&info, None) }.unwrap();
    let buffer = gpu.buffer("counters", 256);
    gpu.run(|cmd| {
        cmd.fill(buffer, 1);
        println!("before the second fill");
        cmd.fill(buffer, 2);
        println!("after the second fill");
    });
    unsafe { utils.destroy_debug_utils_messenger(messenger, None) };
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("discards") => discards(&Gpu::new(&[])),
        Some("messenger") => messenger(&Gpu::new(&[])),
        _ => panic!("expected `discards` or `messenger`"),
    }
}
