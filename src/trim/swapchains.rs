//! Which images of each swapchain the application holds.

use super::Call;
use super::layouts::{Image, Layouts};
use super::objects::{Made, Objects};
use super::script::{Script, fields};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::format::MetaKind;
use crate::schema::{Op, vk};
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Default)]
struct Swapchain {
    format: u32,
    extent: [u32; 3],
    layers: u32,
    is_readable: bool,
    /// Another has taken its place, so nothing more can be acquired.
    is_retired: bool,
    images: Vec<Id>,
    /// Oldest first.
    acquired: Vec<u32>,
    last_presented: u32,
}

#[derive(Default)]
pub struct Swapchains(BTreeMap<Id, Swapchain>);

impl Swapchains {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn observe(&mut self, call: Call, layouts: &mut Layouts) -> Result<()> {
        match call.command.op {
            Op::CreateSwapchainKHR => {
                let call: view::CreateSwapchainKHR = decode(call.payload)?;
                let Some((id, info)) = call.swapchain.zip(call.create_info) else { return Ok(()) };
                self.0.entry(info.old_swapchain).and_modify(|old| old.is_retired = true);
                let swapchain = Swapchain {
                    format: info.image_format,
                    extent: [info.image_extent.width, info.image_extent.height, 1],
                    layers: info.image_array_layers.max(1),
                    is_readable: true,
                    ..Swapchain::default()
                };
                self.0.insert(id, swapchain);
            }
            Op::GetSwapchainImagesKHR => {
                let call: view::GetSwapchainImagesKHR = decode(call.payload)?;
                let Some(it) = self.0.get_mut(&call.swapchain) else { return Ok(()) };
                for id in call.swapchain_images.skip(it.images.len()) {
                    let mut image =
                        Image::new(it.format, it.extent, 1, it.layers, vk::IMAGE_LAYOUT_UNDEFINED);
                    (image.swapchain, image.is_readable) = (call.swapchain, it.is_readable);
                    layouts.images.insert(id, image);
                    it.images.push(id);
                }
            }
            Op::ReleaseSwapchainImagesKHR => {
                let info = decode::<view::ReleaseSwapchainImagesKHR>(call.payload)?.release_info;
                for info in info.into_iter() {
                    info.image_indices.for_each(|index| self.release(info.swapchain, index));
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub fn forget(&mut self, id: Id) {
        self.0.remove(&id);
    }

    pub fn mark_unreadable(&mut self, id: Id) {
        self.0.entry(id).and_modify(|swapchain| swapchain.is_readable = false);
    }

    pub fn acquire(&mut self, id: Id, index: u32, layouts: &mut Layouts) {
        if let Some(image) = self.0.get(&id).and_then(|it| it.images.get(index as usize)) {
            layouts.images.entry(*image).and_modify(|image| image.family = None);
        }
        self.release(id, index);
        self.0.entry(id).and_modify(|swapchain| swapchain.acquired.push(index));
    }

    pub fn present(&mut self, id: Id, index: u32) {
        self.release(id, index);
        self.0.entry(id).and_modify(|swapchain| swapchain.last_presented = index);
    }

    fn release(&mut self, id: Id, index: u32) {
        self.0.entry(id).and_modify(|swapchain| swapchain.acquired.retain(|held| *held != index));
    }

    /// Whether the application holds this image of this swapchain.
    pub fn holds(&self, id: Id, image: Id) -> bool {
        self.0.get(&id).is_some_and(|swapchain| {
            swapchain
                .acquired
                .iter()
                .any(|index| swapchain.images.get(*index as usize) == Some(&image))
        })
    }

    /// Whether an image is held that replay could not acquire again.
    pub fn holds_retired_image(&self) -> bool {
        self.0.values().any(|swapchain| swapchain.is_retired && !swapchain.acquired.is_empty())
    }

    pub fn write(&self, objects: &Objects, layouts: &Layouts, made: &Made, script: &mut Script) {
        for (&id, swapchain) in self.0.iter().filter(|it| made.has(*it.0) && !it.1.is_retired) {
            let (device, count) = (objects.device_of(id).0, swapchain.images.len() as u32);
            let mut state = fields(&[device, id.0], &[swapchain.last_presented, count]);
            for (image, index) in swapchain.images.iter().zip(0..) {
                let layout = layouts.images.get(image).and_then(Image::uniform_layout);
                // Replay's virtual swapchain ignores the mark for acquired images, so they get calls.
                state.extend(fields(&[image.0], &[index, layout.unwrap_or_default(), 0, 0]));
                state.extend(fields(&[0; 3], &[]));
            }
            script.meta(MetaKind::SWAPCHAIN_STATE, &state, &[]);
            for &index in &swapchain.acquired {
                script.scope(|script| acquire(script, device, id, index));
            }
        }
    }
}

fn acquire(script: &mut Script, device: u64, swapchain: Id, index: u32) {
    let fence = script.create(device, "Fence", json!({}));
    script.call(
        "vkAcquireNextImageKHR",
        json!({
            "device": device,
            "swapchain": swapchain.0,
            "timeout": u64::MAX,
            "fence": fence,
            "pImageIndex": index,
        }),
    );
    let wait = json!({"device": device, "pFences": [fence], "waitAll": 1, "timeout": u64::MAX});
    script.call("vkWaitForFences", wait);
}
