//! Frames end where GFXReconstruct ends them: live, in the file and in a trimmed range.

use crate::harness::{CAPTURE, Folder, GfxReconstruct, Program, Skip};
use crate::harness::{assert_contains, attempt, example, vkwitness};
use vkwitness::format::CaptureReader;

/// The frame of each submit and present of `stress boundaries`.
const QUEUE_CALLS: [u64; 11] = [1, 1, 2, 2, 3, 4, 5, 6, 8, 8, 8];

fn boundaries() -> Program {
    example("stress").args(["boundaries"])
}

/// Lavapipe lacks the extension, so a test layer offers it.
fn with_extension(folder: &Folder) -> Program {
    boundaries().with_fault_layer(folder, &["VK_EXT_frame_boundary"])
}

fn frames_of_queue_calls(folder: &Folder, capture: &str) -> Vec<u64> {
    let (mut reader, mut frames) = (CaptureReader::open(&folder.path(capture)).unwrap(), vec![]);
    let mut in_snapshot = false;
    while let Some(entry) = reader.next_block().unwrap() {
        in_snapshot ^= matches!(entry.block, vkwitness::format::Block::State(_));
        let name = entry.command.map_or("", |command| command.name);
        if !in_snapshot && (name.starts_with("vkQueueSubmit") || name == "vkQueuePresentKHR") {
            frames.push(entry.frame);
        }
    }
    frames
}

#[test]
fn submits_end_frames_live_and_in_the_file() {
    attempt(|| {
        let folder = Folder::new();
        let witnessed = folder.witness(&with_extension(&folder), 0)?;
        assert_eq!(witnessed.only_finding().at.frame, 9);
        assert_eq!(frames_of_queue_calls(&folder, CAPTURE), QUEUE_CALLS);
        assert_contains(&witnessed.outcome.stderr, "8 frames");
        let audit = folder.run(&vkwitness(&["audit", CAPTURE]));
        assert_contains(&(audit.stdout + &audit.stderr), "8 frames");
        let info = folder.run(&vkwitness(&["info", CAPTURE, "--format", "json"])).exits_with(0);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&info.stdout).unwrap()["frames"], 8);
        Ok(())
    });
}

#[test]
fn a_range_opens_and_closes_at_submits() {
    attempt(|| {
        let folder = Folder::new();
        let program = with_extension(&folder).witnessed(&["--frames", "3-5"]);
        folder.run(&program).unless_skipped()?.exits_with(0);
        assert_eq!(frames_of_queue_calls(&folder, CAPTURE), [3, 4, 5]);
        Ok(())
    });
}

#[test]
fn gfxreconstruct_counts_the_same_frames() {
    attempt(|| {
        let (folder, stock) = (Folder::new(), GfxReconstruct::find()?);
        if stock.is_old {
            return Err(Skip::optional("this GFXReconstruct counts only presents"));
        }
        folder.witness(&with_extension(&folder), 0)?;
        folder.run(&stock.capturing(&boundaries(), "peer.gfxr")?).exits_with(0);
        assert_eq!(frames_of_queue_calls(&folder, "peer.gfxr"), QUEUE_CALLS);
        for capture in [CAPTURE, "peer.gfxr"] {
            let info = folder.run(&stock.tool("info")?.args([capture])).exits_with(0);
            assert_contains(&info.stdout, "Total frames: 8");
            let replay = folder.run(&stock.tool("replay")?.args([capture])).exits_with(0);
            assert_contains(&replay.stdout, "8 frames");
        }
        Ok(())
    });
}
