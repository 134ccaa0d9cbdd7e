//! The few kept calls that a snapshot cannot repeat as the application made them.

use super::Call;
use super::layouts::Layouts;
use super::objects::Made;
use crate::codec::view::{self, decode};
use crate::codec::{Id, walk};
use crate::schema::{Op, vk};

const TRANSIENT: u64 = vk::IMAGE_USAGE_TRANSIENT_ATTACHMENT_BIT as u64;
const TARGET: u64 = vk::IMAGE_USAGE_TRANSFER_DST_BIT as u64;

/// The payload that replay needs in place of this call's, if that differs.
pub fn for_snapshot(call: Call, made: &Made, layouts: &Layouts) -> Option<Vec<u8>> {
    let rewrite = |change: &dyn Fn(&str, u64) -> Option<u64>| {
        walk::rewrite(call.command, call.payload, |field, bits| change(field.name, bits)).ok()
    };
    let is_kept_transient =
        |id: Id| layouts.images.get(&id).is_some_and(|it| it.is_transient && it.is_readable);
    match call.command.op {
        Op::CreateSwapchainKHR => rewrite(&|name, bits| match name {
            "imageUsage" => Some(bits | TARGET),
            "oldSwapchain" => (!made.has(Id(bits))).then_some(0),
            _ => None,
        }),
        // The replayer adds this to the narrow usage only, which a wide one overrides.
        Op::CreateBuffer => {
            let info = decode::<view::CreateBuffer>(call.payload).ok()?.create_info?;
            info.next.find::<view::BufferUsageFlags2CreateInfo>()?;
            let target = u64::from(vk::BUFFER_USAGE_TRANSFER_DST_BIT);
            rewrite(&|name, bits| (name == "usage").then_some(bits | target))
        }
        // A transient image cannot be filled.
        Op::CreateImage => {
            let image = decode::<view::CreateImage>(call.payload).ok()?.image?;
            is_kept_transient(image).then(|| {
                rewrite(&|name, bits| {
                    matches!(name, "usage" | "stencilUsage").then_some(bits & !TRANSIENT | TARGET)
                })
            })?
        }
        Op::CreateImageView => {
            let image = decode::<view::CreateImageView>(call.payload).ok()?.create_info?.image;
            is_kept_transient(image)
                .then(|| rewrite(&|name, bits| (name == "usage").then_some(bits & !TRANSIENT)))?
        }
        _ => None,
    }
}
