//! A range replays to the pixels of the whole run, validly, and audits without a false alarm.

use std::collections::BTreeSet;
use std::process::Stdio;

use vkwitness::format::{Block, CaptureReader, MetaKind};
use x11rb::connection::Connection;
use x11rb::protocol::{xproto, xtest};

use crate::harness::{
    CAPTURE, Checked, Folder, GfxReconstruct, Outcome, Pixels, Program, Skip, assert_contains,
    attempt, eventually, installed, scenario, vkwitness,
};

/// To the end of any of these programs.
const LAST: u64 = 999_999;

/// Complaints that come with stock replay itself: about the shader that translates addresses, about
/// a host pointer that it passes as null, and about a structure that it restored without a build.
const OF_THE_REPLAYER: [&str; 3] = [
    "VUID-VkShaderModuleCreateInfo-pCode-08740",
    "VUID-vkGetMemoryHostPointerPropertiesEXT-pHostPointer-parameter",
    "VUID-vkCmdWriteAccelerationStructuresPropertiesKHR-pAccelerationStructures-04964",
];

macro_rules! tests {
    ($($check:ident: $($name:ident),+;)+) => {$($(
        #[test]
        fn $name() {
            attempt(|| $check(stringify!($name)));
        }
    )+)+};
}

tests! {
    replays_whole_and_from_frame_2:
        carried_buffers, carried_mapped_memory, carried_images, carried_planes,
        carried_mixed_layouts, carried_in_pieces, carried_aliases,
        carried_texture, carried_samples, carried_wide_samples,
        carried_depth_samples, carried_stencil_samples, carried_events, carried_occlusion,
        carried_buffer_over_image, carried_unknown_contents, carried_immutable_sampler,
        carried_nested_recording, carried_imageless_framebuffer, carried_transient_samples,
        carried_label,
        carried_descriptors, carried_recordings, carried_open_recording, carried_signals,
        carried_acquired_image, carried_past_a_blocked_queue,
        feature_mesh_shader, feature_pipeline_library, feature_shader_object,
        feature_host_image_copy, feature_sparse, feature_host_import, feature_fd_import;
    replays_with_new_addresses:
        feature_device_address, feature_ray_query, feature_ray_pipeline, feature_compaction;
    replays_from_every_submit:
        generated_mips, atlas_updates, ring_buffer, suspended_rendering, partial_maps,
        page_shared_with_shader, preinitialized_image, command_buffer_changes_threads;
}

/// Unlike `Folder::witness`, this does not expect the file to give the findings of the run.
fn trim(folder: &Folder, options: &[&str], program: &Program) -> Checked<Outcome> {
    Ok(folder.run(&program.witnessed(options)).unless_skipped()?.exits_with(0))
}

/// The ids of what the validation layer reported.
fn complaints(outcome: &Outcome) -> BTreeSet<&str> {
    let words = [&outcome.stdout, &outcome.stderr].into_iter().flat_map(|it| it.split_whitespace());
    words.filter(|word| word.starts_with("VUID-") || word.starts_with("UNASSIGNED-")).collect()
}

#[track_caller]
fn assert_no_new_complaints(outcome: &Outcome, original: &Outcome) {
    let mut new = &complaints(outcome) - &complaints(original);
    new.retain(|id| !OF_THE_REPLAYER.iter().any(|known| id.starts_with(known)));
    assert!(new.is_empty(), "{new:?} from {outcome}");
}

#[track_caller]
fn assert_same_frames(replayed: &[Pixels], expected: &[Pixels]) {
    assert_eq!(replayed.len(), expected.len(), "frames replayed and expected");
    let differing =
        replayed.iter().zip(expected).position(|(replayed, expected)| replayed != expected);
    assert_eq!(differing, None, "this frame of the range has other pixels");
}

/// What a scenario computed for a frame, and saved because of `--pixels`.
fn presented(folder: &Folder, frame: usize) -> Pixels {
    Pixels::from_bgra(&std::fs::read(folder.path(&format!("{frame}.bgra"))).unwrap())
}

/// Replays a scenario, whole and trimmed, with these options of the replayer.
fn assert_carried(name: &str, options: &[&str]) -> Checked {
    let (whole, part, stock) = (Folder::new(), Folder::new(), GfxReconstruct::find()?);
    let program = scenario(name).args(["--pixels", "."]).with_validation()?;
    let witnessed = whole.witness(&program, 0)?;
    witnessed.assert_silent();
    let trimmed = trim(&part, &["--frames", &format!("2-{LAST}")], &program)?;
    assert_no_new_complaints(&trimmed, &witnessed.outcome);
    assert!(!trimmed.stderr.contains("warning:"), "{trimmed}");
    assert_eq!(part.audit(CAPTURE), []);
    let [of_whole, of_part] = [&whole, &part].map(|folder| {
        Ok(folder.run(&stock.replayer(CAPTURE)?.args(options).with_validation()?).exits_with(0))
    });
    let (of_whole, of_part) = (of_whole?, of_part?);
    for replayed in [of_whole, of_part] {
        assert_no_new_complaints(&replayed, &witnessed.outcome);
    }
    let frames = GfxReconstruct::screenshots(&whole, CAPTURE);
    assert!(frames.len() >= 2);
    for file in whole.files(".bgra") {
        let frame: usize = file.trim_end_matches(".bgra").parse().unwrap();
        assert!(
            frames[frame - 1] == presented(&whole, frame),
            "frame {frame} of the whole capture has other pixels"
        );
    }
    assert_same_frames(&GfxReconstruct::screenshots(&part, CAPTURE), &frames[1..]);
    Ok(())
}

fn replays_whole_and_from_frame_2(name: &str) -> Checked {
    let needs_a_current_replayer = name.starts_with("feature") && name != "feature_host_import";
    if needs_a_current_replayer && GfxReconstruct::find()?.is_old {
        return Err(Skip::optional("GFXReconstruct 0.9.18 cannot replay this feature"));
    }
    assert_carried(name, &[])
}

/// Lavapipe cannot repeat device addresses, so the replayer has to translate them.
fn replays_with_new_addresses(name: &str) -> Checked {
    match GfxReconstruct::find()?.is_old {
        true => Err(Skip::optional("GFXReconstruct 0.9.18 cannot translate addresses")),
        false => assert_carried(name, &["-m", "rebind"]),
    }
}

/// Lavapipe's descriptors hold pointers into the process, which no replay can have again.
#[test]
fn a_snapshot_leaves_descriptor_buffers_working() {
    attempt(|| {
        let folder = Folder::new();
        trim(&folder, &["--frames", "2"], &scenario("feature_descriptor_buffer"))?;
        let calls = GfxReconstruct::find()?.calls(&folder, CAPTURE)?;
        assert!(calls.iter().any(|call| call.1 == "vkCmdBindDescriptorBuffersEXT"));
        Ok(())
    });
}

/// How many submits a program makes, as the layer says when a range is never reached.
fn count_submits(program: &Program) -> Checked<u64> {
    let outcome = trim(&Folder::new(), &["--submits", &LAST.to_string()], program)?;
    assert_contains(&outcome.stderr, "never started");
    let before = outcome.stderr.split(" submits").next().unwrap();
    Ok(before.rsplit(' ').next().unwrap().parse().unwrap())
}

/// Programs that were not written with a snapshot in mind, cut at each place that there is.
fn replays_from_every_submit(name: &str) -> Checked {
    let (whole, stock, program) = (Folder::new(), GfxReconstruct::find()?, scenario(name));
    whole.witness(&program, 0)?;
    let frames = stock.replay(&whole, CAPTURE)?;
    for first in 1..count_submits(&program)?.min(5) {
        let part = Folder::new();
        trim(&part, &["--submits", &format!("{first}-{LAST}")], &program)?;
        let replayed = stock.replay(&part, CAPTURE)?;
        assert_same_frames(&replayed, &frames[frames.len() - replayed.len()..]);
        assert_eq!(part.audit(CAPTURE), []);
    }
    Ok(())
}

/// Replaying a whole capture under the layer makes any program repeatable.
fn replaying(stock: &GfxReconstruct, folder: &Folder, capture: &str) -> Checked<Program> {
    Ok(stock.tool("replay")?.args([folder.path(capture)]))
}

/// The last three frames up to frame 10 of a real program, which `capture` holds whole and replays to `frames`.
pub fn assert_frames_replay_alike(folder: &Folder, capture: &str, frames: &[Pixels]) -> Checked {
    let (part, stock) = (Folder::new(), GfxReconstruct::find()?);
    let last = frames.len().min(10);
    let first = last.saturating_sub(3);
    let range = format!("{}-{last}", first + 1);
    let options = ["--frames", &range, "--set", "quit_after_capture_frames=true"];
    let whole = replaying(&stock, folder, capture)?;
    // Version 0.9.18 makes mistakes of its own when it fills images and restores a swapchain.
    if stock.is_old {
        trim(&part, &options, &whole)?;
    } else {
        let original = trim(&part, &options, &whole.with_validation()?)?;
        let validated = part.run(&replaying(&stock, &part, CAPTURE)?.with_validation()?);
        assert_no_new_complaints(&validated, &original);
    }
    assert_same_frames(&stock.replay(&part, CAPTURE)?, &frames[first..last]);
    let rules = |findings: Vec<vkwitness::finding::Finding>| {
        BTreeSet::from_iter(findings.into_iter().map(|it| it.rule))
    };
    let (offline, live) =
        (rules(part.audit(CAPTURE)), rules(part.live_findings("capture.findings.jsonl")));
    assert!(offline.is_subset(&live), "the file gives {offline:?}, and the run {live:?}");
    Ok(())
}

/// The capture's metadata blocks of these kinds, from their size on.
fn bulk_blocks(folder: &Folder, kinds: &[MetaKind]) -> Vec<Vec<u8>> {
    /// The thread and ids, which differ between runs.
    const IDS: usize = 24;
    let (mut reader, mut found) = (CaptureReader::open(&folder.path(CAPTURE)).unwrap(), Vec::new());
    while let Some(entry) = reader.next_block().unwrap() {
        match entry.block {
            Block::Meta(meta) if kinds.contains(&meta.kind) => found.push(meta.body[IDS..].into()),
            _ => {}
        }
    }
    found
}

/// What memory, buffers and images hold once a program's last submit has run, as a snapshot shows it.
fn final_contents(program: &Program) -> Checked<Vec<Vec<u8>>> {
    let (folder, end) = (Folder::new(), count_submits(program)?.to_string());
    trim(&folder, &["--submits", &end, "--set", "capture_compression_type=none"], program)?;
    let kinds = [MetaKind::FILL_MEMORY, MetaKind::INIT_BUFFER, MetaKind::INIT_IMAGE];
    let mut blocks = bulk_blocks(&folder, &kinds);
    // Images come in the order of their last use, and a snapshot's own barriers are uses.
    blocks.sort_unstable();
    Ok(blocks)
}

/// The later half of a real program that never presents computes what the whole does.
pub fn assert_submits_replay_alike(folder: &Folder, capture: &str) -> Checked {
    let (part, stock) = (Folder::new(), GfxReconstruct::find()?);
    // With zeroed allocations, bytes that nothing wrote are equal too.
    let zeroed = |program: Program| program.env("MALLOC_PERTURB_", "255");
    let whole = zeroed(replaying(&stock, folder, capture)?);
    trim(&part, &["--submits", &format!("{}-{LAST}", count_submits(&whole)? / 2)], &whole)?;
    let (expected, found) =
        (final_contents(&whole)?, final_contents(&zeroed(replaying(&stock, &part, CAPTURE)?))?);
    assert!(!expected.is_empty(), "the program has no resources");
    assert!(found == expected, "the contents end up different");
    Ok(())
}

#[test]
fn snapshots_of_memory_that_is_not_coherent() {
    attempt(|| {
        for name in ["carried_mapped_memory", "carried_mixed_layouts"] {
            let folder = Folder::new();
            let program = scenario(name).args(["--pixels", ".", "--memory-type", "1"]);
            trim(&folder, &["--frames", "2"], &program.with_hardware_layer(&folder))?;
            let replayer = GfxReconstruct::find()?.replayer(CAPTURE)?;
            folder.run(&replayer.with_hardware_layer(&folder)).exits_with(0);
            assert_same_frames(
                &GfxReconstruct::screenshots(&folder, CAPTURE),
                &[presented(&folder, 2)],
            );
        }
        Ok(())
    });
}

#[test]
fn imports_of_memory_that_the_host_cannot_map() {
    attempt(|| {
        for (options, skipped) in [(&[][..], 0), (&["--frames", "2-9"], 1)] {
            let (folder, stock) = (Folder::new(), GfxReconstruct::find()?);
            let program = scenario("feature_fd_import").args(["--pixels", "."]);
            let outcome = trim(&folder, options, &program.with_hardware_layer(&folder))?;
            let blocks = bulk_blocks(&folder, &[MetaKind::INIT_BUFFER, MetaKind::INIT_IMAGE]);
            let (buffer, image) = (1 << 16, 1 << 12);
            let sizes = Vec::from_iter(
                blocks.iter().map(|it| u64::from_le_bytes(it[..8].try_into().unwrap())),
            );
            assert!(sizes.ends_with(&[buffer, image]), "{sizes:?} from {outcome}");
            assert_eq!(folder.audit(CAPTURE), []);
            if stock.is_old {
                return Err(Skip::optional("GFXReconstruct 0.9.18 cannot replay imports"));
            }
            folder.run(&stock.replayer(CAPTURE)?.with_hardware_layer(&folder)).exits_with(0);
            let replayed = GfxReconstruct::screenshots(&folder, CAPTURE);
            let expected = Vec::from_iter((2..=5).map(|frame| presented(&folder, frame)));
            assert_same_frames(&replayed[1 - skipped..], &expected);
        }
        Ok(())
    });
}

#[test]
fn a_snapshot_has_the_names_of_the_living() {
    attempt(|| {
        let folder = Folder::new();
        trim(&folder, &["--frames", "2"], &scenario("carried_recordings"))?;
        let names = ["calls", CAPTURE, "--name", "vkSetDebugUtilsObjectNameEXT"];
        let listed = folder.run(&vkwitness(&names)).exits_with(0).stdout;
        for name in ["recorded once", "input", "copy word", "the set"] {
            assert_contains(&listed, name);
        }
        assert!(!listed.contains("'gone'"), "{listed}");
        Ok(())
    });
}

#[test]
fn the_variables_of_gfxreconstruct_choose_submits() {
    attempt(|| {
        let submits_in = |variables: &[(&str, &str)]| {
            let folder = Folder::new();
            folder.write("go", "");
            let program = variables.iter().fold(cube(&["--c", "8"])?, |program, (name, value)| {
                program.env(&format!("GFXRECON_CAPTURE_{name}"), value)
            });
            let triggered = ["--set", "capture_trigger_file=go"];
            trim(&folder, if variables.len() > 1 { &triggered } else { &[] }, &program)?;
            let info = folder.run(&vkwitness(&["info", CAPTURE, "--format", "json"])).stdout;
            let info: serde_json::Value = serde_json::from_str(&info).unwrap();
            Ok(["first_submit", "submits"].map(|key| info[key].as_u64().unwrap()))
        };
        assert_eq!(submits_in(&[("QUEUE_SUBMITS", "3-5")])?, [3, 3]);
        let trigger = [("TRIGGER_BOUNDARY", "queue_submits"), ("TRIGGER_FRAMES", "2")];
        assert_eq!(submits_in(&trigger)?, [1, 2]);
        Ok(())
    });
}

fn cube(arguments: &[&str]) -> Checked<Program> {
    Ok(Program::new(installed("vkcube")?).args(arguments))
}

#[test]
fn each_range_gets_a_file_and_keeps_its_numbers() {
    attempt(|| {
        let (whole, part, stock) = (Folder::new(), Folder::new(), GfxReconstruct::find()?);
        let program = cube(&["--c", "12"])?;
        trim(&whole, &[], &program)?;
        part.write("capture_frame_9.gfxr", "older");
        trim(&part, &[], &program.env("GFXRECON_CAPTURE_FRAMES", "1-2,5-7,9"))?;
        assert_eq!(std::fs::read(part.path("capture_frame_9.gfxr")).unwrap(), b"older");
        let frames = stock.replay(&whole, CAPTURE)?;
        for (file, range) in [
            (CAPTURE, 0..2),
            ("capture_frames_5_through_7.gfxr", 4..7),
            ("capture_frame_9.2.gfxr", 8..9),
        ] {
            assert_same_frames(&stock.replay(&part, file)?, &frames[range.clone()]);
            let mut reader = CaptureReader::open(&part.path(file)).unwrap();
            while reader.next_block().unwrap().is_some() {}
            assert_eq!(reader.cursor().frame, range.end as u64 + 1);
        }
        Ok(())
    });
}

/// The program never ends by itself, and is killed inside the second capture.
#[test]
fn a_file_starts_and_stops_captures() {
    attempt(|| {
        let (folder, stock) = (Folder::new(), GfxReconstruct::find()?);
        let running = folder
            .start(&cube(&[])?.witnessed(&["--set", "capture_trigger_file=go"]), Stdio::null());
        for _ in 0..3 {
            let trigger = folder.write("go", "");
            assert!(eventually(|| !trigger.exists()), "the trigger was not taken");
        }
        let frames_in = |file: &String| {
            let mut reader = CaptureReader::open(&folder.path(file)).ok()?;
            let presents = std::iter::from_fn(|| {
                Some(reader.next_block().ok()??.command.is_some_and(|it| it.ends_frame()))
            });
            Some(presents.filter(|is_present| *is_present).count())
        };
        assert!(eventually(|| folder
            .files(".gfxr")
            .iter()
            .filter(|it| frames_in(it) > Some(0))
            .count()
            == 2));
        running.signal(libc::SIGTERM);
        running.finish().exits_with(128 + libc::SIGTERM);
        assert_eq!(folder.files(".spool"), [""; 0]);
        for file in folder.files(".gfxr") {
            folder.run(&replaying(&stock, &folder, &file)?).exits_with(0);
        }
        Ok(())
    });
}

#[test]
fn a_key_starts_a_capture_and_the_program_quits_after_it() {
    /// As X servers number the keys of a PC.
    const F5: u8 = 71;
    attempt(|| {
        let folder = Folder::new();
        let display = folder.run(&Program::new("printenv").args(["DISPLAY"])).stdout;
        let (server, _) = x11rb::connect(Some(display.trim())).unwrap();
        let program = (cube(&[])?.env("GFXRECON_CAPTURE_TRIGGER", "F5"))
            .env("GFXRECON_CAPTURE_TRIGGER_FRAMES", "2")
            .env("GFXRECON_QUIT_AFTER_CAPTURE_FRAMES", "true");
        let running = folder.start(&program.witnessed(&[]), Stdio::null());
        let send = |event| {
            drop(xtest::fake_input(&server, event, F5, 0, 0, 0, 0, 0).map(|_| server.flush()))
        };
        send(xproto::KEY_PRESS_EVENT);
        let outcome = running.finish();
        send(xproto::KEY_RELEASE_EVENT);
        outcome.exits_with(0);
        assert_eq!(GfxReconstruct::find()?.replay(&folder, CAPTURE)?.len(), 2);
        Ok(())
    });
}

/// The mistake is made in frames 2 and 3.
#[test]
fn a_finding_starts_a_capture_that_shows_it_again() {
    attempt(|| {
        let folder = Folder::new();
        trim(&folder, &["--set", "capture_on_finding=error"], &scenario("raw_after_update"))?;
        let [live] = &folder.live_findings("capture.findings.jsonl")[..] else {
            panic!("expected one finding")
        };
        assert_eq!((live.at.frame, live.at.index, live.count), (2, None, 2));
        let [offline] = &folder.audit(CAPTURE)[..] else { panic!("expected one finding") };
        assert_eq!((&offline.fingerprint, offline.count), (&live.fingerprint, 2));
        assert!(offline.at.index.is_some(), "the repeat is in the file");
        assert_eq!(GfxReconstruct::find()?.replay(&folder, CAPTURE)?.len(), 1);
        Ok(())
    });
}

#[test]
fn a_file_carries_the_findings_from_before_its_range() {
    attempt(|| {
        let (folder, program) = (Folder::new(), scenario("raw_after_update"));
        trim(&folder, &["--frames", "4"], &program)?;
        assert_eq!(folder.audit(CAPTURE), folder.live_findings("capture.findings.jsonl"));
        assert_eq!(folder.audit(CAPTURE).len(), 1);
        Ok(())
    });
}

#[test]
fn findings_inside_a_range_have_their_index_in_its_file() {
    attempt(|| {
        let folder = Folder::new();
        trim(&folder, &["--frames", "2-3"], &scenario("raw_after_update"))?;
        let [live, offline] =
            [folder.live_findings("capture.findings.jsonl"), folder.audit(CAPTURE)];
        assert!(live[0].at.index.is_some());
        assert_eq!(live, offline);
        Ok(())
    });
}
