//! Correct programs behave as they do without the layer, give no finding, and replay to the
//! pixels that they computed.

use vkwitness::finding::Severity;

use crate::harness::{
    CAPTURE, Checked, Folder, GfxReconstruct, Pixels, Program, assert_contains, attempt, installed,
    scenario,
};

macro_rules! correct {
    (mapping: $($mapping:ident),*; other: $($other:ident),*) => {
        $(mod $mapping {
            #[test]
            fn coherent() {
                super::attempt(|| super::behaves_and_replays(stringify!($mapping), "auto"));
            }

            #[test]
            fn tracked_by_comparison() {
                super::attempt(|| super::behaves_and_replays(stringify!($mapping), "compare"));
            }

            #[test]
            fn tracked_in_place() {
                super::attempt(|| super::behaves_and_replays(stringify!($mapping), "direct"));
            }

            #[test]
            fn non_coherent() {
                super::attempt(|| super::behaves_without_coherence(stringify!($mapping)));
            }

            #[test]
            fn without_capture() {
                super::attempt(|| super::behaves_without_capture(stringify!($mapping)));
            }
        })*

        $(#[test]
        fn $other() {
            attempt(|| behaves_and_replays(stringify!($other), "auto"));
        })*
    };
}

correct! {
    mapping:
        scattered_writes, page_shared_with_transfer, page_shared_with_shader,
        counter_reset_each_frame, map_after_gpu_wrote, stores_by_device_address,
        linear_image_readback, preinitialized_image, imported_host_memory,
        write_before_host_signal, remap_each_frame, partial_maps,
        results_by_fence_wait, results_by_fence_poll, results_by_later_fence,
        results_by_timeline_wait, results_by_timeline_poll, results_by_event, results_by_query,
        results_by_queue_idle, results_by_device_idle, results_by_polling_memory,
        written_by_update, written_by_download, written_by_query_copy, written_in_secondary,
        written_through_alias, written_at_dynamic_offset, written_through_descriptor_array,
        written_through_texel_buffer, written_by_fragment_shader, written_by_atomics_in_a_function,
        written_in_secondary_of_a_pass,
        read_into_mapping, own_segv_handler, blocked_signals, forks;
    other:
        update_templates, multi_draw_with_stride, very_large_call,
        garbage_in_resources, garbage_in_descriptors, garbage_in_push_descriptors,
        garbage_in_commands, garbage_in_framebuffers, garbage_in_pipelines,
        garbage_in_dynamic_state, garbage_in_libraries, garbage_in_mesh_pipelines,
        many_devices, many_threads, command_buffer_changes_threads, wait_on_another_thread,
        stale_bindless_entries, stale_unused_bindings, stale_descriptor_rewritten,
        stale_recording_never_submitted, reused_handle_values, creation_inputs_destroyed_early,
        written_by_device_address, ring_buffer, store_op_none,
        rasteriser_switched_off, fragment_shader_switched_off,
        transient_attachment, suspended_rendering, streamed_mips, generated_mips, atlas_updates,
        switched_off_by_constants, dispatched_in_tiles, aliased_in_turn, reads_need_no_barrier
}

fn behaves(folder: &Folder, options: &[&str], program: &Program) -> Checked {
    let bare = folder.run(program).unless_skipped()?.exits_with(0);
    let witnessed = folder.witness_with(options, program, 0)?;
    assert_eq!(witnessed.outcome.stdout, bare.stdout);
    witnessed.assert_silent();
    Ok(())
}

#[test]
fn undefined_before_each_overwrite_is_only_a_note() {
    attempt(|| {
        for name in
            ["undefined_before_each_overwrite", "cleared_in_secondary", "mips_through_one_view"]
        {
            let witnessed = Folder::new().witness(&scenario(name), 0)?;
            let note = witnessed.only_finding();
            assert_eq!((&note.rule[..], note.severity), ("undefined-retransition", Severity::Note));
        }
        Ok(())
    });
}

#[test]
fn results_arrive_before_a_shared_signal_shows_them() {
    attempt(|| {
        for name in
            ["results_by_shared_semaphore", "results_by_shared_timeline", "results_by_shared_fence"]
        {
            let folder = Folder::new();
            behaves(&folder, &[], &scenario(name).with_hardware_layer(&folder))?;
            let validated = scenario(name).with_validation()?.with_hardware_layer(&folder);
            let outcome = folder.witness(&validated, 0)?.outcome;
            assert!(
                ![&outcome.stdout, &outcome.stderr].iter().any(|it| it.contains("VUID-")),
                "{outcome}"
            );
        }
        Ok(())
    });
}

fn behaves_and_replays(name: &str, tracking: &str) -> Checked {
    let folder = Folder::new();
    let options = ["--set", &format!("memory_tracking={tracking}")];
    behaves(&folder, &options, &scenario(name).args(["--pixels", "."]))?;
    let stock = GfxReconstruct::find()?;
    stock.calls(&folder, CAPTURE)?;
    if is_replayable(name) {
        assert_as_presented(&folder, &stock.replay(&folder, CAPTURE)?);
    }
    Ok(())
}

/// Lavapipe cannot give a replay the same device addresses, whoever made the capture.
fn is_replayable(name: &str) -> bool {
    !name.ends_with("by_device_address")
}

fn behaves_without_coherence(name: &str) -> Checked {
    let folder = Folder::new();
    let program = scenario(name).args(["--pixels", ".", "--memory-type", "1"]);
    behaves(&folder, &[], &program.with_hardware_layer(&folder))?;
    if is_replayable(name) {
        let replayer = GfxReconstruct::find()?.replayer(CAPTURE)?;
        folder.run(&replayer.with_hardware_layer(&folder)).exits_with(0);
        assert_as_presented(&folder, &GfxReconstruct::screenshots(&folder, CAPTURE));
    }
    Ok(())
}

fn behaves_without_capture(name: &str) -> Checked {
    behaves(&Folder::new(), &["--no-capture"], &scenario(name))
}

fn assert_as_presented(folder: &Folder, replayed: &[Pixels]) {
    assert_eq!(replayed.len(), folder.files(".bgra").len(), "frames replayed and presented");
    for (frame, pixels) in (1..).zip(replayed) {
        let presented = std::fs::read(folder.path(&format!("{frame}.bgra"))).unwrap();
        assert!(*pixels == Pixels::from_bgra(&presented), "frame {frame} replays to other pixels");
    }
}

/// Expects these captures, each of so many instances that made one copy each.
fn assert_instances(program: &Program, captures: &[&str], instances: usize) -> Checked {
    let (folder, stock) = (Folder::new(), GfxReconstruct::find()?);
    behaves(&folder, &[], program)?;
    assert_eq!(folder.files(".gfxr"), captures);
    for capture in captures {
        let calls = stock.calls(&folder, capture)?;
        for each in ["vkCreateInstance", "vkCmdCopyBuffer", "vkDestroyInstance"] {
            assert_eq!(
                calls.iter().filter(|(_, name)| name == each).count(),
                instances,
                "{each} in {capture}"
            );
        }
        stock.replay(&folder, capture)?;
    }
    Ok(())
}

#[test]
fn instances_that_overlap_share_a_capture() {
    attempt(|| assert_instances(&scenario("many_instances"), &[CAPTURE], 7));
}

#[test]
fn later_instances_get_numbered_captures() {
    let captures = ["capture.2.gfxr", "capture.3.gfxr", CAPTURE];
    attempt(|| {
        assert_instances(&scenario("reads_need_no_barrier").args(["--repeat", "3"]), &captures, 1)
    });
}

/// A debugger stops at any signal, and would report that instead of a normal exit.
#[test]
fn under_gdb() {
    attempt(|| {
        let folder = Folder::new();
        let gdb = Program::new(installed("gdb")?).args([
            "-nx",
            "-batch",
            "-readnever",
            "-ex",
            "run",
            "--args",
        ]);
        let witnessed =
            folder.witness(&scenario("scattered_writes").args(["--pixels", "."]).under(gdb), 0)?;
        assert_contains(&witnessed.outcome.stdout, "exited normally");
        witnessed.assert_silent();
        assert_as_presented(&folder, &GfxReconstruct::find()?.replay(&folder, CAPTURE)?);
        Ok(())
    });
}

/// Whatever the layer adds, changes or delays reaches the validation layer beneath it.
#[test]
fn the_layers_own_calls_are_valid() {
    attempt(|| {
        for name in [
            "page_shared_with_shader",
            "partial_maps",
            "results_by_timeline_poll",
            "reused_handle_values",
        ] {
            let witnessed = Folder::new().witness(&scenario(name).with_validation()?, 0)?;
            let outcome = &witnessed.outcome;
            assert!(
                ![&outcome.stdout, &outcome.stderr].iter().any(|it| it.contains("VUID-")),
                "{outcome}"
            );
            witnessed.assert_silent();
        }
        Ok(())
    });
}

#[test]
fn every_scenario_is_named_by_a_test() {
    let tests = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/integration");
    let text = |file: std::fs::DirEntry| std::fs::read_to_string(file.path()).ok();
    let sources: String = tests.read_dir().unwrap().flatten().filter_map(text).collect();
    let words: Vec<_> = sources.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
    let listing = Folder::new().run(&scenario("--list")).exits_with(0).stdout;
    let names = listing.lines().filter_map(|line| line.split([' ', '.']).next());
    let untested: Vec<_> = names.filter(|name| !words.contains(name)).collect();
    assert!(untested.is_empty(), "no test runs {untested:?}");
}
