//! The program runs on, and the evidence survives, whatever goes wrong around or inside the layer.

use crate::harness::{CAPTURE, Checked, Folder, GfxReconstruct, Outcome, Program, Skip};
use crate::harness::{
    assert_contains, attempt, eventually, example, installed, scenario, vkwitness,
};
use std::collections::HashSet;
use std::process::Stdio;
use vkwitness::format::{Block, CaptureReader};

fn stress(arguments: &[&str]) -> Program {
    example("stress").args(arguments)
}

fn after_shell(script: &str, program: &Program) -> Program {
    program.under(Program::new("sh").args(["-c", &format!("{script} && exec \"$@\""), "sh"]))
}

/// The program finished, and the layer said `what` exactly once.
#[track_caller]
fn assert_ran_on(outcome: Outcome, what: &str) {
    let outcome = outcome.exits_with(0);
    assert_contains(&outcome.stdout, "finished");
    assert!(outcome.stderr.matches(what).count() == 1, "expected {what:?} once from {outcome}");
}

/// How far each thread of `stress die` got in the capture, with no call missing on the way.
fn recorded_progress(folder: &Folder) -> [u32; 4] {
    let (mut reader, mut counts) = (CaptureReader::open(&folder.path(CAPTURE)).unwrap(), [0; 4]);
    while let Some(entry) = reader.next_block().unwrap() {
        if let (Block::Call { payload, .. }, Some("vkCmdSetStencilReference")) =
            (entry.block, entry.command.map(|it| it.name))
        {
            let reference = u32::from_le_bytes(*payload.stored.last_chunk().unwrap());
            let count = &mut counts[reference as usize >> 28];
            *count += 1;
            assert_eq!(reference << 4 >> 4, *count, "a call is missing or repeated");
        }
    }
    counts
}

fn assert_nothing_lost(folder: &Folder) {
    let progress = std::fs::read(folder.path("progress")).unwrap();
    let finished = progress.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word));
    let (finished, recorded) = (Vec::from_iter(finished), recorded_progress(folder));
    assert!(
        finished.iter().zip(recorded).all(|(finished, recorded)| recorded >= *finished),
        "{finished:?} {recorded:?}"
    );
    assert_eq!(folder.files(".spool"), [""; 0]);
}

/// `VKWITNESS_TEST_KILLS` sets the number of runs.
#[test]
fn no_finished_call_is_lost_at_a_random_death() {
    attempt(|| {
        let runs = std::env::var("VKWITNESS_TEST_KILLS").map_or(20, |runs| runs.parse().unwrap());
        let (home, stock, mut random) =
            (Folder::with_layer_registered(), GfxReconstruct::find()?, fastrand::Rng::with_seed(1));
        let deaths = [("kill", 137), ("segv", 139), ("abort", 134), ("_exit", 0), ("exit", 0)];
        for (run, (how, status)) in deaths.into_iter().cycle().take(runs).enumerate() {
            let (folder, program) =
                (Folder::new(), stress(&["die", how, &random.u32(..60_000).to_string()]));
            if run % 2 == 0 {
                folder.run(&program.witnessed(&[])).exits_with(status);
            } else {
                folder.run(&program.registered(&home)).exits_with(status);
                let interrupted = folder.start(&vkwitness(&["recover", CAPTURE]), Stdio::null());
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..8000)));
                interrupted.signal(libc::SIGKILL);
                interrupted.finish();
                folder.run(&vkwitness(&["recover", CAPTURE])).exits_with(0);
            }
            assert_nothing_lost(&folder);
            if run % 10 < 2 {
                stock.calls(&folder, CAPTURE)?;
            }
        }
        Ok(())
    });
}

#[test]
fn an_unrecovered_capture_is_noticed() {
    attempt(|| {
        let (folder, home) = (Folder::new(), Folder::with_layer_registered());
        folder.run(&stress(&["die", "kill", "1000"]).registered(&home)).exits_with(137);
        assert_contains(&folder.run(&vkwitness(&["audit", CAPTURE])).stderr, "vkwitness recover");
        Ok(())
    });
}

/// Debug builds let a test make any guarded step of the layer panic.
#[cfg(debug_assertions)]
#[test]
fn a_panic_at_any_step_never_reaches_the_program() {
    attempt(|| {
        let home = Folder::with_layer_registered();
        for step in 1.. {
            let folder = Folder::new();
            let program = stress(&["frames", "1"])
                .registered(&home)
                .env("VKWITNESS_TEST_PANIC", step.to_string());
            let outcome = folder.run(&program);
            if !outcome.stderr.contains("an injected panic") {
                assert!(step > 100, "only {step} steps could be made to panic");
                break;
            }
            assert_ran_on(outcome, "the audit stops here");
            recorded_progress(&folder);
        }
        Ok(())
    });
}

fn assert_capture_stops_cleanly(folder: &Folder, outcome: Outcome) -> Checked {
    assert_ran_on(outcome, "stops here, and the program runs on");
    assert!(GfxReconstruct::find()?.calls(folder, CAPTURE)?.len() > 1000);
    Ok(())
}

#[test]
fn a_file_size_limit_ends_only_the_capture() {
    attempt(|| {
        let (folder, program) = (Folder::new(), stress(&["frames", "6000"]));
        // In blocks of 512 bytes: a little more than the largest ring.
        let outcome = folder.run(
            &after_shell("ulimit -f 34000", &program)
                .witnessed(&["--set", "capture_compression_type=none"]),
        );
        assert_capture_stops_cleanly(&folder, outcome)
    });
}

#[test]
fn a_full_disk_ends_only_the_capture() {
    attempt(|| {
        let (folder, private) =
            (Folder::new(), Program::new("unshare").args(["--map-root-user", "--mount"]));
        let mount = "mkdir -p disk && mount -t tmpfs -o size=20m none disk";
        if folder.run(&after_shell(mount, &Program::new("true")).under(private.clone())).status != 0
        {
            return Err(Skip::optional("mount namespaces"));
        }
        let script = format!("{mount} && cd disk && \"$@\" && cp {CAPTURE} ..");
        let shell = Program::new("sh").args(["-c", &script, "sh"]);
        let outcome =
            folder.run(&stress(&["frames", "2000"]).witnessed(&[]).under(shell).under(private));
        assert_capture_stops_cleanly(&folder, outcome)
    });
}

fn count_of(folder: &Folder, capture: &str, call: &str) -> Checked<usize> {
    Ok(GfxReconstruct::find()?.calls(folder, capture)?.iter().filter(|it| it.1 == call).count())
}

#[test]
fn a_slow_disk_is_named_and_loses_nothing() {
    attempt(|| {
        let (folder, slow) = (Folder::new(), "is slowing the program down");
        folder.write("slow.c", include_str!("slow_disk.c"));
        let compiler = Program::new(installed("gcc")?);
        folder.run(&compiler.args(["-shared", "-fPIC", "slow.c", "-o", "slow.so"])).exits_with(0);
        let stall = folder.write("stall", "");
        let program =
            after_shell("export LD_PRELOAD=$PWD/slow.so; exec 2>log", &stress(&["frames", "3000"]));
        let running = folder.start(&program.witnessed(&[]), Stdio::null());
        let log = || std::fs::read_to_string(folder.path("log")).unwrap_or_default();
        let was_told = eventually(|| log().contains(slow));
        std::fs::remove_file(stall).unwrap();
        assert_contains(&running.finish().exits_with(0).stdout, "finished");
        assert!(was_told && log().matches(slow).count() == 1, "{}", log());
        assert_eq!(count_of(&folder, CAPTURE, "vkCmdCopyBuffer")?, 3000);
        Ok(())
    });
}

#[test]
fn forks_and_execs_leave_a_whole_capture_of_each_program() {
    attempt(|| {
        let folder = Folder::new();
        folder.witness(&stress(&["forks"]), 0)?.assert_silent();
        let captures = ["capture.2.gfxr", "capture.3.gfxr", CAPTURE];
        assert_eq!(folder.files(".gfxr"), captures);
        assert_eq!(folder.files(".spool"), [""; 0]);
        for (capture, frames) in captures.into_iter().zip([1, 1, 3]) {
            assert_eq!(count_of(&folder, capture, "vkCmdCopyBuffer")?, frames, "{capture}");
        }
        Ok(())
    });
}

#[test]
fn it_works_between_two_other_layers() {
    attempt(|| {
        let (folder, home) = (Folder::new(), Folder::with_layer_registered());
        let program = scenario("discard_by_barrier").with_hardware_layer(&folder);
        let ours = home.path("vulkan/explicit_layer.d");
        let program = program.with_layer("VK_LAYER_VKWITNESS_capture", &ours);
        let program = GfxReconstruct::find()?.capturing(&program, "above.gfxr")?;
        let program = program.env("VKWITNESS_CAPTURE_FILE", CAPTURE);
        folder.run(&program).unless_skipped()?.exits_with(0);
        let rules = Vec::from_iter(folder.findings_without_sources().into_iter().map(|it| it.rule));
        assert_eq!(rules, ["undefined-discard"]);
        assert_eq!(GfxReconstruct::find()?.replay(&folder, CAPTURE)?.len(), 3);
        Ok(())
    });
}

#[test]
fn a_removed_folder_is_survived() {
    attempt(|| {
        let (folder, home) = (Folder::new(), Folder::with_layer_registered());
        std::fs::create_dir(folder.path("out")).unwrap();
        let program = stress(&["frames", "3000"])
            .registered(&home)
            .env("VKWITNESS_CAPTURE_FILE", "out/x.gfxr");
        let running = folder.start(&program, Stdio::null());
        assert!(eventually(|| folder
            .path("out/x.gfxr")
            .metadata()
            .is_ok_and(|file| file.len() > 50_000)));
        std::fs::remove_dir_all(folder.path("out")).unwrap();
        assert_ran_on(running.finish(), "error: cannot write");
        Ok(())
    });
}

#[test]
fn the_layer_copes_with_few_descriptors() {
    attempt(|| {
        let home = Folder::with_layer_registered();
        let limited =
            |limit: u32| after_shell(&format!("ulimit -n {limit}"), &stress(&["frames", "3"]));
        let least = (4..64).find(|limit| Folder::new().run(&limited(*limit)).status == 0).unwrap();
        for limit in least..least + 8 {
            let folder = Folder::new();
            let outcome = folder.run(&limited(limit).registered(&home)).exits_with(0);
            assert_contains(&outcome.stdout, "finished");
            let complaints =
                Vec::from_iter(outcome.stderr.lines().filter(|it| it.contains("error")));
            assert_eq!(HashSet::<_>::from_iter(&complaints).len(), complaints.len(), "{outcome}");
            if folder.path(CAPTURE).exists() {
                assert_eq!(folder.audit(CAPTURE), []);
            }
            if complaints.is_empty() {
                assert_eq!(count_of(&folder, CAPTURE, "vkCmdCopyBuffer")?, 3, "{outcome}");
            }
        }
        Ok(())
    });
}

#[test]
fn two_processes_given_one_path_get_a_file_each() {
    attempt(|| {
        let (folder, home) = (Folder::new(), Folder::with_layer_registered());
        let first = folder.start(&stress(&["frames", "1000000"]).registered(&home), Stdio::null());
        assert!(eventually(|| folder
            .path(CAPTURE)
            .metadata()
            .is_ok_and(|file| file.len() > 50_000)));
        folder.run(&stress(&["frames", "3"]).registered(&home)).exits_with(0);
        let refused = folder.run(&stress(&["frames", "3"]).witnessed(&[])).exits_with(2);
        assert_contains(&refused.stderr, "another program is being recorded there");
        first.signal(libc::SIGKILL);
        first.finish();
        folder.run(&vkwitness(&["recover", CAPTURE])).exits_with(0);
        assert_eq!(folder.files(".gfxr"), ["capture.2.gfxr", CAPTURE]);
        assert_eq!(folder.findings(), []);
        Ok(())
    });
}

/// Memory may grow by `slack` KiB between a quarter of the run and its end.
fn assert_flat_memory(options: &[&str], arguments: &[&str], slack: u64) -> Checked {
    let witnessed = Folder::new().witness_with(options, &stress(arguments), 0)?;
    witnessed.assert_silent();
    let sizes: Vec<u64> =
        witnessed.outcome.stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect();
    assert!(sizes[1] <= sizes[0] + slack, "memory grew: {}", witnessed.outcome);
    Ok(())
}

#[test]
fn waiting_for_a_range_takes_flat_memory() {
    // The audit and the crash journal level off only after many more frames.
    let options = ["--submits", "999999", "--no-audit", "--crash-dump", "off"];
    attempt(|| assert_flat_memory(&options, &["frames", "8000"], 2560));
}

#[test]
fn instances_come_and_go_in_flat_memory() {
    attempt(|| assert_flat_memory(&[], &["instances", "60"], 4096));
}

#[test]
fn thousands_of_threads_come_and_go_in_flat_memory() {
    attempt(|| assert_flat_memory(&[], &["threads", "2400"], 16_384));
}

#[test]
fn failing_calls_and_unknown_structs_pass_through() {
    attempt(|| {
        let folder = Folder::new();
        let witnessed = folder.witness(&stress(&["awkward"]), 0)?;
        witnessed.assert_silent();
        assert_ran_on(
            witnessed.outcome,
            "neither recorded nor audited: a chained struct, sType 1000999001",
        );
        assert_eq!(count_of(&folder, CAPTURE, "vkGetPhysicalDeviceImageFormatProperties")?, 1);
        Ok(())
    });
}
