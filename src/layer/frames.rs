//! Decides where frames end, as GFXReconstruct's layer does.
//!
//! Readers count presents until they meet a frame marker, and from then on only markers. Old ones
//! warn at each marker, so there are none until the program shows that it ends frames in submits.

use crate::capture::handles::HandleTable;
use crate::codec::view::{self, decode};
use crate::codec::{Id, Result};
use crate::lower::{self, submit};
use crate::schema::{Command, Op};
use rustc_hash::FxHashSet;

const EXTENSION: &str = "VK_EXT_frame_boundary";
/// What VR runtimes insert into the last command buffer of a frame.
const END_LABEL: &str = "vr-marker,frame_end,type,application";
/// With this many labelled command buffers, those that were freed are forgotten.
const PRUNE_AT: usize = 1024;

#[derive(Default)]
pub struct FrameEnds {
    /// Whether each frame's end needs a marker.
    pub are_marked: bool,
    labelled: FxHashSet<Id>,
}

/// Whether a `vkCmd*` call makes its command buffer the last of a frame.
#[inline(always)]
pub fn is_end_label(command: &Command, payload: &[u8]) -> bool {
    matches!(command.op, Op::CmdInsertDebugUtilsLabelEXT | Op::CmdDebugMarkerInsertEXT)
        && payload.windows(END_LABEL.len()).any(|text| text == END_LABEL.as_bytes())
}

impl FrameEnds {
    /// Takes in a numbered call, and says how many frames it ends.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn count(
        &mut self,
        command: &Command,
        payload: &[u8],
        handles: &HandleTable,
    ) -> Result<u64> {
        match command.op {
            Op::QueueSubmit | Op::QueueSubmit2 => return self.in_submit(command.op, payload),
            Op::CreateDevice => {
                let info = decode::<view::CreateDevice>(payload)?.create_info;
                let mut names = info.into_iter().flat_map(|info| info.pp_enabled_extension_names);
                self.are_marked |= names.any(|name| name.lossy() == EXTENSION);
            }
            Op::BeginCommandBuffer if !self.labelled.is_empty() => {
                self.labelled.remove(&lower::first_handle(payload)?);
            }
            _ if is_end_label(command, payload) => {
                self.are_marked = true;
                if self.labelled.insert(lower::first_handle(payload)?)
                    && self.labelled.len().is_multiple_of(PRUNE_AT)
                {
                    let known = handles.values();
                    self.labelled.retain(|id| known.contains_key(id));
                }
            }
            _ => {}
        }
        Ok(command.ends_frame().into())
    }

    /// Each batch with a label ends a frame. So does the first with a boundary, and no later batch.
    fn in_submit(&mut self, op: Op, payload: &[u8]) -> Result<u64> {
        let (mut count, mut is_over) = (0, false);
        submit::batches(op, payload, |batch| {
            let is_labelled = batch.command_buffers.iter().any(|id| self.labelled.contains(id));
            count += u64::from(!is_over && (batch.ends_frame || is_labelled));
            is_over |= batch.ends_frame;
        })?;
        self.are_marked |= is_over;
        Ok(count)
    }
}
