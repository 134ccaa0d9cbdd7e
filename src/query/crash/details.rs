//! The file, the program and the device, the application's blobs, and what a dump lacks.

use super::Crash;
use crate::crash::dump::{self, Device, MarkMethod, Program, Trigger};
use crate::settings::CrashTier;
use serde::Serialize;
use std::path::PathBuf;

/// How much of a blob is shown.
const PREVIEW_BYTES: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Details {
    pub file: PathBuf,
    pub format_version: u32,
    pub writer: String,
    pub time: String,
    pub frame: u32,
    pub trigger: Trigger,
    pub program: Program,
    pub device: Device,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BlobInfo {
    pub name: String,
    pub metadata: String,
    pub size: usize,
    pub is_text: bool,
    /// Its start, as text or else in hexadecimal.
    pub preview: String,
}

impl Crash {
    pub fn details(&self) -> Details {
        Details {
            file: self.path.clone(),
            format_version: dump::VERSION,
            writer: self.dump.writer.clone(),
            time: self.dump.time.clone(),
            frame: self.frame(),
            trigger: self.dump.trigger.clone(),
            program: self.dump.program.clone(),
            device: self.dump.device.clone(),
        }
    }

    pub fn blobs(&self) -> Vec<BlobInfo> {
        let describe = |blob: &dump::Blob| {
            let text = std::str::from_utf8(&blob.data).ok().filter(|text| !text.contains('\0'));
            BlobInfo {
                name: blob.name.clone(),
                metadata: blob.metadata.clone(),
                size: blob.data.len(),
                is_text: text.is_some(),
                preview: match text {
                    Some(text) => text.chars().take(PREVIEW_BYTES).collect(),
                    None => hex::encode(&blob.data[..blob.data.len().min(PREVIEW_BYTES / 2)]),
                },
            }
        };
        self.dump.blobs.iter().map(describe).collect()
    }

    /// What this dump cannot show, and what would have shown it.
    pub fn gaps(&self) -> Vec<String> {
        let (dump, means, tier) = (&self.dump, self.dump.device.means, self.dump.program.tier);
        let has_died = matches!(dump.trigger, Trigger::ProcessDied { .. });
        let is_lost = matches!(dump.trigger, Trigger::DeviceLost { .. });
        let marks = match (means.marks, &dump.marks) {
            (None, _) if tier == CrashTier::Free => {
                "The free tier has no marks: all work that was not seen to finish counts as in flight. The medium tier names the label or pass."
            }
            (None, _) => {
                "This device could not be marked: all work that was not seen to finish counts as in flight."
            }
            (Some(MarkMethod::Checkpoints), None) => {
                "Checkpoints can be read only from a lost device. Set hang_timeout to get marks that show a hang."
            }
            (Some(_), None) => "The marks were in the driver's memory, and went with the process.",
            (Some(MarkMethod::Fills), _) => {
                "Without buffer markers or checkpoints, marks name a render pass and not a draw in it."
            }
            _ if tier == CrashTier::Medium => {
                "The medium tier marks labels and passes. The high tier marks each action."
            }
            _ => "",
        };
        let known = [
            (!marks.is_empty(), marks),
            (has_died, "The process died, so the driver could not be asked about a fault."),
            (
                is_lost && !means.fault_reports,
                "There is no fault address: it takes VK_KHR_device_fault or VK_EXT_device_fault, and Vulkan 1.1.",
            ),
            (
                !means.binding_reports,
                "Without address binding reports (medium tier, where the driver has them), only addresses that the program asked for have owners, and images have none.",
            ),
            (
                tier < CrashTier::High,
                "The contents of descriptor sets and the driver's machine code need the high tier.",
            ),
            (
                tier == CrashTier::High && !means.driver_code,
                "The driver does not offer its machine code.",
            ),
            (!dump.program.audited, "The audit was off."),
            (
                true,
                "Waves, registers and the faulting instruction are not available to a layer. The vendor's tools may read them from the vendor binary, if the driver gave one.",
            ),
        ];
        let known = known.into_iter().filter(|gap| gap.0).map(|gap| gap.1.into());
        dump.gaps.iter().chain(&self.work.gaps).cloned().chain(known).collect()
    }
}
