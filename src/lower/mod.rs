//! Every spelling of a command, reduced to accesses, barriers, binds and passes.
//!
//! Nothing here knows any object's state: it reads a payload and tells a [`Sink`] what the command
//! means, by ids. So no check ever learns whether `vkCmdCopyImage` or `vkCmdCopyImage2` was called.
//! Auditing a new command takes one arm in [`lowering`]. A command without an arm still keeps the
//! objects that it names in use, and may write each of them.

pub mod barrier;
pub mod descriptor;
pub mod draw;
pub mod image;
pub mod pass;
pub mod pipeline;
mod rays;
pub mod scope;
pub mod submit;
pub mod transfer;

use crate::codec::view::{self, List, Text, decode};
use crate::codec::{Id, Reader, Result, walk};
use crate::range::{self, Area, Span};
use crate::schema::{Command, HandleType, Op, Type};
use image::{Image, Subresources};
use scope::Usage;

/// How sure it is that an access happens, and to all that it names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    May,
    Likely,
    Must,
}

/// Bytes of a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bytes {
    /// A buffer or an acceleration structure; `None` when `span` holds device addresses.
    pub of: Option<Id>,
    /// It may run past the end, as `VK_WHOLE_SIZE` does.
    pub span: Span,
}

impl Bytes {
    #[inline]
    pub fn new(of: Id, offset: u64, size: u64) -> Self {
        Self { of: Some(of), span: range::span(offset, size) }
    }

    pub fn at(address: u64, size: u64) -> Self {
        Self { of: None, span: range::span(address, size) }
    }

    #[inline]
    fn first(&self, size: u64) -> Self {
        Self { of: self.of, span: range::within(&self.span, &(0..size)) }
    }
}

impl From<view::DeviceAddressRangeKHR> for Bytes {
    fn from(range: view::DeviceAddressRangeKHR) -> Self {
        Self::at(range.address, range.size)
    }
}

/// Texels that a transfer reads or overwrites.
#[derive(Clone, Debug)]
pub struct Texels {
    pub image: Id,
    pub layout: u32,
    pub part: Subresources,
    pub area: Area,
}

/// Receives what touches memory directly, on the device or from the host.
pub trait Transfers {
    fn image(&mut self, image: Id) -> Option<Image>;
    fn bytes(&mut self, bytes: Bytes, usage: Usage, certainty: Certainty);
    fn texels(&mut self, texels: Texels, usage: Usage);
    /// Adds to the barriers that [`Self::end_barriers`] executes together.
    fn barrier(&mut self, barrier: barrier::Barrier);
    /// With `events`, the first scopes end where the last of them was set.
    fn end_barriers(&mut self, events: impl Iterator<Item = Id>);
}

/// Receives the meaning of recorded commands.
pub trait Sink: Transfers {
    /// The object must live until the command buffer has run.
    fn keep(&mut self, object: Id);
    /// The object need only be alive now.
    fn mention(&mut self, object: Id);
    /// If it is or shows a buffer or image, any of it may be written.
    fn may_write(&mut self, object: Id);
    /// Any buffer with a device address may be written.
    fn may_write_anywhere(&mut self);
    fn set_event(&mut self, event: Id, stages: scope::Stages);
    fn bind_pipeline(&mut self, bind_point: u32, pipeline: Id);
    fn bind_shader(&mut self, stage: u32, shader: Id);
    fn bind_sets(&mut self, place: descriptor::Place, sets: List<Id>, offsets: List<u32>);
    fn push_descriptors(&mut self, place: descriptor::Place, source: descriptor::Source);
    /// Sets from `place` on now come from descriptor buffers.
    fn bind_descriptor_buffers(&mut self, place: descriptor::Place, count: u32);
    fn bind_indices(&mut self, bytes: Bytes, index_size: u64);
    fn bind_vertices(&mut self, binding: u32, bytes: Bytes, stride: Option<u64>);
    fn set_state(&mut self, state: draw::DynamicState);
    /// Comes before the accesses to the work's own parameters.
    fn work(&mut self, work: draw::Work);
    fn begin_render_pass(&mut self, info: &view::RenderPassBeginInfo);
    fn begin_rendering(&mut self, info: &view::RenderingInfo);
    fn next_subpass(&mut self);
    fn end_pass(&mut self);
    fn clear_attachments(&mut self, outputs: pass::Outputs, rect: &view::ClearRect);
    fn execute(&mut self, secondary: Id);
    fn begin_label(&mut self, name: Text);
    fn end_label(&mut self);
}

/// What to do with a recorded command.
pub enum Lowering<S> {
    /// It only sets state that no rule needs.
    Nothing,
    /// The same, but its second parameter is a pipeline layout.
    NamesLayout,
    By(fn(&mut S, &'static Command, &[u8]) -> Result<()>),
}

/// Lowers a payload as the view that the closure takes.
macro_rules! by {
    (|$sink:ident, $call:tt: $view:ident| $body:expr) => {
        $crate::lower::Lowering::By(|$sink: &mut S, _, payload| {
            let $call: $crate::codec::view::$view = $crate::codec::view::decode(payload)?;
            $body;
            Ok(())
        })
    };
    // For a command whose parameters are in one struct.
    (|$sink:ident, $info:ident in $view:ident.$member:ident| $body:expr) => {
        by!(|$sink, call: $view| if let Some($info) = call.$member {
            $body;
        })
    };
    (|$sink:ident| $body:expr) => {
        $crate::lower::Lowering::By(|$sink: &mut S, _, _| {
            $body;
            Ok(())
        })
    };
}
use by;

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn lowering<S: Sink>(command: &Command) -> Lowering<S> {
    let op = command.op;
    // Closures would keep a constant `op` from folding all this.
    macro_rules! ask {
        ($($module:ident)*) => {$(if let Some(lowering) = $module::lowering(op) {
            return lowering;
        })*};
    }
    ask!(draw descriptor barrier transfer pass rays);
    other(command)
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn other<S: Sink>(command: &Command) -> Lowering<S> {
    match command.op {
        Op::CmdPushConstants => Lowering::NamesLayout,
        Op::CmdExecuteCommands => {
            by!(|sink, call: CmdExecuteCommands| call
                .command_buffers
                .for_each(|it| sink.execute(it)))
        }
        Op::CmdBeginDebugUtilsLabelEXT => {
            by!(|sink, info in CmdBeginDebugUtilsLabelEXT.label_info| sink.begin_label(info.label_name))
        }
        Op::CmdDebugMarkerBeginEXT => {
            by!(|sink, info in CmdDebugMarkerBeginEXT.marker_info| sink.begin_label(info.marker_name))
        }
        Op::CmdEndDebugUtilsLabelEXT | Op::CmdDebugMarkerEndEXT => by!(|sink| sink.end_label()),
        Op::CmdPushConstants2
        | Op::CmdBindDescriptorBuffersEXT
        | Op::CmdBindShadingRateImageNV
        | Op::CmdBindInvocationMaskHUAWEI => Lowering::By(keep_all),
        Op::CmdExecuteGeneratedCommandsEXT | Op::CmdExecuteGeneratedCommandsNV => {
            Lowering::By(|sink, command, payload| {
                sink.work(draw::Work::Generated);
                may_write_all(sink, command, payload)
            })
        }
        Op::CmdPreprocessGeneratedCommandsEXT
        | Op::CmdPreprocessGeneratedCommandsNV
        | Op::CmdUpdatePipelineIndirectBufferNV
        | Op::CmdCopyMemoryIndirectKHR
        | Op::CmdDecompressMemoryEXT
        | Op::CmdDecompressMemoryIndirectCountEXT
        | Op::CmdBuildMicromapsEXT
        | Op::CmdCopyMicromapEXT
        | Op::CmdCopyMicromapToMemoryEXT
        | Op::CmdCopyMemoryToMicromapEXT
        | Op::CmdBuildPartitionedAccelerationStructuresNV
        | Op::CmdConvertCooperativeVectorMatrixNV
        | Op::CmdOpticalFlowExecuteNV => Lowering::By(|sink, command, payload| {
            sink.may_write_anywhere();
            may_write_all(sink, command, payload)
        }),
        _ if command.names_other_objects => Lowering::By(may_write_all),
        _ => Lowering::Nothing,
    }
}

/// Calls `found` with each handle after the command buffer, and whether Vulkan is sure to use it.
fn named_objects(
    command: &'static Command,
    payload: &[u8],
    mut found: impl FnMut(Type, Id, bool),
) -> Result<()> {
    walk::handles(command, payload, |field, id| {
        if field.ty != Type::Handle(HandleType::COMMAND_BUFFER) {
            found(field.ty, id, !field.may_be_ignored);
        }
    })
}

fn keep_all(sink: &mut impl Sink, command: &'static Command, payload: &[u8]) -> Result<()> {
    named_objects(command, payload, |ty, id, is_used| match ty {
        _ if !is_used => {}
        Type::Handle(HandleType::PIPELINE_LAYOUT) => sink.mention(id),
        _ => sink.keep(id),
    })
}

fn may_write_all(sink: &mut impl Sink, command: &'static Command, payload: &[u8]) -> Result<()> {
    keep_all(sink, command, payload)?;
    named_objects(command, payload, |_, id, _| sink.may_write(id))
}

/// The parameter that follows a call's first handle.
#[inline]
pub fn second_parameter<'a, T: view::Wire<'a>>(payload: &'a [u8]) -> Result<T> {
    let mut reader = Reader::new(payload);
    reader.read::<Id>()?;
    reader.read()
}

/// The handle that a call is dispatched on.
#[inline]
pub fn first_handle(payload: &[u8]) -> Result<Id> {
    decode(payload)
}
