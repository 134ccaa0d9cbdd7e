//! What a shader's use of one descriptor does to the resource behind it.

use super::writer::{TrackId, Writer};
use crate::codec::Id;
use crate::lower::descriptor::Binding;
use crate::lower::pipeline::StageUse;
use crate::lower::scope::{ShaderAccess, Usage};
use crate::range::{self, Area, Span};
use crate::schema::vk;
use crate::spirv::Element;
use crate::state::contents::{Effect, Operation, Reader};
use crate::state::descriptors::{Descriptor, Descriptors};
use crate::state::effects::DeviceUse;
use crate::state::hazard::Traits;
use crate::state::object::Window;
use crate::state::recording::Setting;

/// Of a block's scattered members, this many are guarded against the host.
const MAX_KNOWN_READS: usize = 4;

/// When a use can be tied to a resource.
pub enum Timing {
    /// At this position in the set.
    Now(u64),
    AtSubmit(u64),
    /// Any descriptor among these positions may be used, or none.
    Never(Span),
}

impl Timing {
    #[inline]
    pub fn of(item: &StageUse, binding: &Binding) -> Self {
        match item.what.element {
            Element::At(element) if element < binding.count && !binding.is_partially_bound => {
                let position = binding.first + u64::from(element);
                if binding.is_updated_after_bind {
                    Self::AtSubmit(position)
                } else {
                    Self::Now(position)
                }
            }
            _ => Self::Never(binding.positions()),
        }
    }
}

/// A descriptor whose resource has been looked up.
#[derive(Clone)]
pub struct Resolved {
    track: TrackId,
    window: Window,
    /// The descriptor's range within a buffer, before any dynamic offset.
    bytes: Span,
    ty: u32,
    layout: u32,
}

impl Writer<'_> {
    #[inline]
    pub(super) fn resolve(&mut self, descriptor: &Descriptor, set: Id) -> Option<Resolved> {
        if let Some(sampler) = &descriptor.sampler {
            self.keep_through(sampler, set);
        }
        let position = self.keep_through(descriptor.object.as_ref()?, set)?;
        let (track, window) = self.window(position)?;
        let Descriptor { ty, layout, .. } = *descriptor;
        Some(Resolved { track, window, bytes: descriptor.bytes.clone(), ty, layout })
    }

    /// Applies the uses of a set's update-after-bind descriptors, as they are now.
    pub fn use_late_descriptors(
        &mut self,
        set: Id,
        descriptors: &Descriptors,
        uses: &[StageUse],
        setting: Setting,
    ) {
        for item in uses {
            if let Some(binding) = descriptors.binding(item.what.binding)
                && let Timing::AtSubmit(position) = Timing::of(item, binding)
                && let Some(resolved) =
                    descriptors.get(position).and_then(|it| self.resolve(it, set))
            {
                self.use_descriptor(&resolved, item, 0, setting);
            }
        }
    }

    #[inline]
    pub(super) fn use_descriptor(
        &mut self,
        resolved: &Resolved,
        item: &StageUse,
        dynamic_offset: u32,
        setting: Setting,
    ) {
        if setting.discards_primitives && item.stage == vk::SHADER_STAGE_FRAGMENT_BIT {
            return;
        }
        let what = &item.what;
        let read = match resolved.ty {
            vk::DESCRIPTOR_TYPE_INPUT_ATTACHMENT => Usage::INPUT_ATTACHMENT_READ,
            ty => Usage::shader(item.stage, read_access(ty)),
        };
        let write = Usage::shader(item.stage, ShaderAccess::StorageWrite);
        let mut traits = Traits::LIKELY;
        traits.set(Traits::STEERED, item.is_steered);
        traits.set(Traits::ATOMIC, what.is_atomic && !what.writes.is_empty());
        // What a shader also writes, it may well write first.
        let only_reads = what.writes.is_empty() && !what.escapes;
        let track = resolved.track;
        match &resolved.window {
            Window::Bytes(window) => {
                let offset = u64::from(dynamic_offset);
                let moved = resolved.bytes.start.saturating_add(offset)
                    ..resolved.bytes.end.saturating_add(offset);
                let window = range::within(window, &moved);
                traits.set(
                    Traits::ROAMING,
                    what.is_indexed && item.can_choose() && window.end == self.size(track),
                );
                let read_span = range::within(&window, &what.reads);
                let is_repeat =
                    setting.since.is_some() && self.tracker.repeats_read(track, &read_span, read);
                if !read_span.is_empty() && !is_repeat {
                    self.guard_reads(track, &window, item);
                    let needs = if what.always_reads && only_reads {
                        Traits::NEEDS_SOME
                    } else {
                        Traits::empty()
                    };
                    let access = self.access_now(read, traits | needs, Area::WHOLE, setting);
                    self.access(track, &read_span, &access, None);
                }
                if !what.writes.is_empty() {
                    let span = range::within(&window, &what.writes);
                    self.expose(track, &span, DeviceUse::MayWrite);
                    let access = self.access_now(write, traits, Area::WHOLE, setting);
                    self.access(track, &span, &access, None);
                }
                if what.escapes {
                    self.may_write(track, &window);
                }
            }
            Window::Image(part) => {
                let operation = |effect| Operation {
                    is_descriptor: true,
                    ..Operation::new(resolved.layout, effect, Area::WHOLE)
                };
                if !what.reads.is_empty() {
                    let is_one_subresource = part.mips.len() == 1 && part.layers.len() == 1;
                    let reader =
                        Reader::Shader { is_unconditional: what.always_reads, is_one_subresource };
                    let access = self.access_now(read, traits, Area::WHOLE, setting);
                    // A step of a mip chain sees the whole image, and picks the levels that are ready.
                    let is_picky = !is_one_subresource && self.is_target(track, access.since);
                    let operation = operation(Effect::Read(reader));
                    self.access_image(
                        track,
                        part,
                        Some(&access),
                        Some(&operation).filter(|_| only_reads && !is_picky),
                    );
                }
                if !what.writes.is_empty() {
                    let access = self.access_now(write, traits, Area::WHOLE, setting);
                    self.make_target(track);
                    self.access_image(track, part, Some(&access), Some(&operation(Effect::Draw)));
                }
                if what.escapes {
                    self.may_write(track, &range::EVERYTHING);
                }
            }
            Window::Slices(_) if !only_reads => self.may_write(track, &range::EVERYTHING),
            Window::Slices(_) => {}
        }
    }

    /// Lists the bytes that the host must leave alone. Where the shader computes an index, the rest of
    /// the range may be other frames' slots of a ring, unless nothing could tell it which slot is its own.
    #[inline]
    fn guard_reads(&mut self, track: TrackId, window: &Span, item: &StageUse) {
        let what = &item.what;
        if !item.can_choose() && what.known_reads.is_empty() {
            return self.expose(track, &range::within(window, &what.reads), DeviceUse::Reads);
        }
        for known in what.known_reads.iter().take(MAX_KNOWN_READS) {
            self.expose(track, &range::within(window, known), DeviceUse::Reads);
        }
    }
}

#[inline]
fn read_access(descriptor_type: u32) -> ShaderAccess {
    match descriptor_type {
        vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER | vk::DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC => {
            ShaderAccess::Uniform
        }
        vk::DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR => ShaderAccess::Structure,
        ty if crate::state::descriptors::is_storage(ty) => ShaderAccess::StorageRead,
        _ => ShaderAccess::Sampled,
    }
}
