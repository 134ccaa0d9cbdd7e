//! Swapchains. The presentation engine reads an image from its present until its next acquisition has
//! signalled, so the acquisition is modelled as that read.

use super::queue::{ACQUIRES, Batch, PRESENTS, Point, Signal};
use super::{State, World};
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::lower::image::{Image, Subresources};
use crate::lower::scope::{PRESENT, Usage};
use crate::lower::submit::SemaphoreUse;
use crate::lower::{Texels, Transfers};
use crate::range::{self, Area};
use crate::schema::{HandleType, Op, vk};
use crate::state::Env;
use crate::state::contents::{Effect, NO_LAYOUT, Operation};
use crate::state::hazard::Traits;
use crate::state::object::{Body, Device, Object, Resource, Shape};
use crate::state::recording::Setting;
use crate::state::site::Origin;
use std::collections::VecDeque;
use std::sync::Arc;

/// How many presents with an id are remembered.
const PRESENT_IDS: usize = 64;

pub struct Swapchain {
    image: Image,
    usage: u32,
    sharing_mode: u32,
    device: Device,
    /// Its one image belongs to the application and the presentation engine at once.
    is_shared: bool,
    /// Each with its last present, or 0.
    images: Vec<(Arc<Object>, u64)>,
    /// The application's ids, with their presents.
    ids: VecDeque<(u64, u64)>,
}

impl Swapchain {
    pub(super) fn parts(info: &view::SwapchainCreateInfoKHR, device: Device) -> (Body, State) {
        let extent = [info.image_extent.width, info.image_extent.height, 1];
        let swapchain = Self {
            image: Image::plain(info.image_format, extent, info.image_array_layers),
            usage: info.image_usage,
            sharing_mode: info.image_sharing_mode,
            device,
            is_shared: matches!(
                info.present_mode,
                vk::PRESENT_MODE_SHARED_DEMAND_REFRESH_KHR
                    | vk::PRESENT_MODE_SHARED_CONTINUOUS_REFRESH_KHR
            ),
            images: Vec::new(),
            ids: VecDeque::new(),
        };
        (Body::Plain, State::Swapchain(Box::new(swapchain)))
    }
}

impl World {
    fn swapchain(&mut self, id: Id, env: &mut Env) -> Option<&mut Swapchain> {
        if let State::Swapchain(swapchain) = self.slots.named(id, env)? {
            Some(swapchain)
        } else {
            None
        }
    }

    pub(super) fn retrieve_images(&mut self, call: &view::GetSwapchainImagesKHR, env: &mut Env) {
        for id in call.swapchain_images {
            let Some(parent) = Self::adopter(call.swapchain, id, env) else { continue };
            let Some(it) = self.swapchain(call.swapchain, env) else { return };
            let resource =
                Resource::new(Shape::Image(it.image), it.usage.into(), it.sharing_mode, it.device);
            if it.is_shared {
                resource.estrange();
            }
            let (body, state) = self.resource(resource, false);
            self.add(id, HandleType::IMAGE, Some(parent), body, state, env);
            let image = env.peek(id).cloned();
            self.swapchain(call.swapchain, env)
                .into_iter()
                .for_each(|it| it.images.extend(image.clone().map(|it| (it, 0))));
        }
    }

    pub(super) fn acquire(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        let (swapchain, semaphore, fence, index, result) = if op == Op::AcquireNextImageKHR {
            let call: view::AcquireNextImageKHR = decode(payload)?;
            (call.swapchain, call.semaphore, call.fence, call.image_index, call.result)
        } else {
            let call: view::AcquireNextImage2KHR = decode(payload)?;
            let Some(info) = call.acquire_info else { return Ok(()) };
            (info.swapchain, info.semaphore, info.fence, call.image_index, call.result)
        };
        if !matches!(result, vk::SUCCESS | vk::SUBOPTIMAL_KHR) {
            return Ok(());
        }
        let found =
            self.swapchain(swapchain, env).and_then(|it| it.images.get(index? as usize).cloned());
        let (mut batch, point) = (Batch::new(Origin::bare(env.site)), self.next_point(ACQUIRES));
        if let Some((image, present)) = found {
            // Getting an image back is how many programs learn that its frame is done.
            self.complete(Point { queue: PRESENTS, serial: present }, false, env);
            self.slots
                .tracked(&image)
                .into_iter()
                .for_each(|tracked| tracked.hazards.forget(&range::EVERYTHING));
            (batch, _) = Self::improvise(env, |writer| {
                let track = writer.track(image.id)?;
                let access = writer.access_now(
                    Usage::PRESENT_READ,
                    Traits::UNCHECKED,
                    Area::WHOLE,
                    Setting::ALONE,
                );
                let shown = Operation::new(NO_LAYOUT, Effect::Forget, Area::WHOLE);
                writer.access_image(
                    track,
                    &Subresources::ALL,
                    Some(&access),
                    Some(&shown).filter(|_| present != 0),
                );
                Some(())
            });
        }
        batch.signals.push(PRESENT);
        let at = batch.at.clone();
        self.enqueue(ACQUIRES, batch, env);
        self.signal_semaphore(
            semaphore,
            0,
            Signal { point, position: 0, is_total: true },
            &at,
            env,
        );
        let is_watched_outside =
            env.peek(fence).is_some_and(|fence| self.signal_fence(fence, point));
        self.execute_ready(env);
        if is_watched_outside || self.is_in_snapshot {
            self.presume_complete(ACQUIRES, env);
        }
        Ok(())
    }

    pub(super) fn present(&mut self, call: &view::QueuePresentKHR, env: &mut Env) {
        let Some(info) = call.present_info else { return };
        let point = self.next_point(PRESENTS);
        let ids = info.next.find::<view::PresentIdKHR>().map(|it| it.present_ids);
        let mut ids = ids
            .or(info.next.find::<view::PresentId2KHR>().map(|it| it.present_ids))
            .unwrap_or_default();
        let (mut batch, ()) = Self::improvise(env, |writer| {
            for (swapchain, index) in info.swapchains.zip(info.image_indices) {
                let id = ids.next();
                let Some(swapchain) = self.swapchain(swapchain, &mut writer.env) else { continue };
                if swapchain.ids.len() == PRESENT_IDS {
                    swapchain.ids.pop_front();
                }
                swapchain.ids.extend(id.filter(|id| *id != 0).map(|id| (id, point.serial)));
                if swapchain.is_shared {
                    self.released_presents = point.serial;
                } else if let Some((image, present)) = swapchain.images.get_mut(index as usize) {
                    *present = point.serial;
                    let (layout, part) = (vk::IMAGE_LAYOUT_PRESENT_SRC_KHR, Subresources::ALL);
                    writer.texels(
                        Texels { image: image.id, layout, part, area: Area::WHOLE },
                        Usage::PRESENT_READ,
                    );
                }
            }
        });
        if let Some(queue) = self.queue_named(call.queue, env) {
            batch.at.labels = self.queue(queue).labels.clone();
        }
        for semaphore in info.wait_semaphores {
            self.add_wait(
                &mut batch,
                &SemaphoreUse { semaphore, value: 0, stages: PRESENT },
                PRESENT,
                None,
                env,
            );
        }
        self.enqueue(PRESENTS, batch, env);
        for fence in info
            .next
            .find::<view::SwapchainPresentFenceInfoKHR>()
            .into_iter()
            .flat_map(|it| it.fences)
        {
            env.peek(fence).into_iter().for_each(|fence| _ = self.signal_fence(fence, point));
        }
        self.execute_ready(env);
    }

    pub(super) fn await_present(&mut self, op: Op, payload: &[u8], env: &mut Env) -> Result<()> {
        let (swapchain, id) = if op == Op::WaitForPresentKHR {
            decode::<view::WaitForPresentKHR>(payload)
                .map(|call| (call.swapchain, call.present_id))?
        } else {
            let call: view::WaitForPresent2KHR = decode(payload)?;
            (call.swapchain, call.present_wait2_info.map_or(0, |it| it.present_id))
        };
        if let Some(&(_, serial)) =
            self.swapchain(swapchain, env).and_then(|it| it.ids.iter().rfind(|it| it.0 <= id))
        {
            self.complete(Point { queue: PRESENTS, serial }, false, env);
        }
        Ok(())
    }

    /// Waiting for an idle queue is all that most programs can do about their presents.
    pub(super) fn finish_presents(&mut self, env: &mut Env) {
        self.presume_complete(PRESENTS, env);
    }
}
