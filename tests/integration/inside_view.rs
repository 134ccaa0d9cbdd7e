//! What a program can see of the layer: poisoned contents, and findings in its own messenger.

use crate::harness::{
    CAPTURE, Folder, GfxReconstruct, Program, assert_contains, attempt, example, installed,
    scenario,
};
use vkwitness::format::annotation::Annotation;
use vkwitness::format::{Block, CaptureReader};

#[test]
fn poison_replaces_exactly_what_is_discarded() {
    attempt(|| {
        let program = example("observer").args(["discards"]).with_validation()?;
        let (plain, poisoned, stock) = (Folder::new(), Folder::new(), GfxReconstruct::find()?);
        let (before, after) =
            (plain.witness(&program, 0)?, poisoned.witness_with(&["--poison"], &program, 0)?);
        // Validation would have added lines.
        assert!(after.outcome.stdout.lines().count() == 13, "{}", after.outcome);
        for line in after.outcome.stdout.lines() {
            let texel = match (line.starts_with("color"), line.contains("kept")) {
                (true, true) => 0xff00_ffff,
                (true, false) => 0xffff_00ff,
                (false, true) => 1f32.to_bits(),
                (false, false) => 0.375f32.to_bits(),
            };
            assert!(line.ends_with(&format!("{texel:08x}")), "{line}");
        }
        let names = |folder| {
            stock
                .calls(folder, CAPTURE)
                .map(|calls| Vec::from_iter(calls.into_iter().map(|call| call.1)))
        };
        assert_eq!(names(&plain)?, names(&poisoned)?, "our commands stay out of the capture");
        assert_eq!(before.findings.len(), after.findings.len());
        Ok(())
    });
}

#[test]
fn poison_leaves_correct_programs_their_pixels() {
    attempt(|| {
        let stock = GfxReconstruct::find()?;
        let programs = [
            Program::new(installed("vkcube")?).args(["--c", "5"]),
            example("shadow_cascades").args(["--fixed"]),
        ];
        for program in programs {
            let (folder, poisoned) = (Folder::new(), Folder::new());
            folder.witness(&program, 0)?;
            std::fs::copy(folder.path(CAPTURE), poisoned.path("input.gfxr")).unwrap();
            poisoned.witness_with(
                &["--poison", "--no-capture"],
                &stock.replayer("input.gfxr")?,
                0,
            )?;
            let frames = stock.replay(&folder, CAPTURE)?;
            assert!(
                !frames.is_empty()
                    && frames == GfxReconstruct::screenshots(&poisoned, "input.gfxr")
            );
        }
        Ok(())
    });
}

#[test]
fn poison_is_clean_under_validation_in_every_twin_of_a_discard() {
    attempt(|| {
        let listing = Folder::new().run(&scenario("--list").args(["correct"])).stdout;
        let twins = Vec::from_iter(listing.lines().filter(|name| name.starts_with("discard_")));
        assert!(twins.len() > 20);
        for name in twins {
            let outcome = Folder::new()
                .witness_with(&["--poison"], &scenario(name).with_validation()?, 0)?
                .outcome;
            assert!(!outcome.stdout.contains("Validation Error"), "{outcome}");
        }
        Ok(())
    });
}

#[test]
fn the_messenger_hears_a_finding_inside_the_guilty_call() {
    attempt(|| {
        let (folder, program) = (Folder::new(), example("observer").args(["messenger"]));
        let witnessed = folder.witness(&program, 0)?;
        let [before, heard, after] = Vec::from_iter(witnessed.outcome.stdout.lines())[..] else {
            panic!("expected three lines from {}", witnessed.outcome);
        };
        assert_eq!([before, after], ["before the second fill", "after the second fill"]);
        assert_contains(heard, "ERROR vkwitness-write-after-write");
        assert_contains(heard, "'counters'");

        let (mut reader, mut annotated) =
            (CaptureReader::open(&folder.path(CAPTURE)).unwrap(), Vec::new());
        while let Some(entry) = reader.next_block().unwrap() {
            if let Block::Annotation { label, data, .. } = entry.block
                && let Some(Annotation::Finding(finding)) = Annotation::parse(label, data)
            {
                annotated.push(finding.fingerprint);
            }
        }
        assert_eq!(annotated, [witnessed.only_finding().fingerprint.clone()]);
        Ok(())
    });
}

#[test]
fn a_suppressed_finding_is_only_in_the_file() {
    attempt(|| {
        let options = ["--fail-on", "error", "--set", "suppress=write-after-write:count*"];
        let witnessed =
            Folder::new().witness_with(&options, &example("observer").args(["messenger"]), 0)?;
        assert_eq!(witnessed.outcome.stdout.lines().count(), 2);
        assert_contains(&witnessed.outcome.stderr, "1 hidden");
        assert_eq!(witnessed.only_finding().rule, "write-after-write");
        Ok(())
    });
}
