//! What `scripts/demo` shows.

use vkwitness::finding::{Finding, Severity};

use crate::harness::{
    CAPTURE, Folder, GfxReconstruct, assert_contains, attempt, example, lines_under, vkwitness,
};

const SOURCES: &str = "examples/shadow_cascades";

fn by_rule<'a>(findings: &'a [Finding], rule: &str) -> &'a Finding {
    let mut matching = findings.iter().filter(|it| it.rule == rule);
    let (Some(finding), None) = (matching.next(), matching.next()) else {
        panic!("expected one {rule} in {findings:#?}");
    };
    finding
}

fn related_lines(finding: &Finding, role: &str) -> String {
    let related = finding.related.iter().find(|it| it.role == role);
    lines_under(&related.unwrap_or_else(|| panic!("no {role} in {finding:#?}")).at, SOURCES)
        .join("\n")
}

#[test]
fn both_bugs_are_explained() {
    attempt(|| {
        let folder = Folder::new();
        let witnessed = folder.witness(&example("shadow_cascades"), 0)?;
        let serious = witnessed.findings.iter().filter(|it| it.severity > Severity::Note);
        assert_eq!(serious.count(), 2, "{}", witnessed.outcome);

        let discard = by_rule(&witnessed.findings, "undefined-discard");
        let image = &discard.objects[0];
        assert_eq!(image.name.as_deref(), Some("shadow map"));
        assert_eq!(
            image.subresource.as_ref().map(|it| (it.base_layer, it.layer_count)),
            Some((0, 1))
        );
        assert_eq!((discard.at.frame, discard.count), (1, 10));
        assert_eq!(discard.labels, ["shadows", "far cascade"]);
        assert_contains(&discard.fix, "DEPTH_STENCIL_ATTACHMENT_OPTIMAL");
        let lines = lines_under(&discard.at, SOURCES);
        assert_contains(&lines[0], "cmd_pipeline_barrier2");
        assert_contains(&lines[1], "Use::DEPTH.discarded()");
        assert_contains(&related_lines(discard, "write"), "self.cascade_targets");
        assert_contains(&related_lines(discard, "read"), "cmd.draw(3)");

        let dead = by_rule(&witnessed.findings, "use-after-destroy");
        assert_eq!(dead.objects[0].name.as_deref(), Some("caster vertices"));
        assert_eq!((dead.at.frame, dead.count), (1, 10));
        assert_contains(&related_lines(dead, "destroy"), "destroy(casters.handle)");

        let audit = folder.run(&vkwitness(&["audit", CAPTURE])).exits_with(1);
        for text in [&audit.stdout, &witnessed.outcome.stderr] {
            for part in
                ["undefined-discard", "shadow map", "shadow_cascades/main.rs:", "caster vertices"]
            {
                assert_contains(text, part);
            }
        }

        let calls = GfxReconstruct::find()?.calls(&folder, CAPTURE)?;
        for call in witnessed
            .findings
            .iter()
            .flat_map(|it| it.related.iter().map(|it| &it.at).chain([&it.at]))
        {
            assert!(
                calls.contains(&(call.index.unwrap(), call.call.clone())),
                "another call is at {call:#?}"
            );
        }
        Ok(())
    });
}

#[test]
fn fingerprints_are_stable_and_need_no_capture() {
    attempt(|| {
        let run = |options| {
            Ok(Folder::new().witness_with(options, &example("shadow_cascades"), 0)?.findings)
        };
        let (captured, uncaptured) = (run(&[])?, run(&["--no-capture"])?);
        let identity = |it: &Finding| {
            (it.fingerprint.clone(), it.at.frame, it.count, lines_under(&it.at, SOURCES))
        };
        assert!(!captured.is_empty());
        assert_eq!(
            captured.iter().map(identity).collect::<Vec<_>>(),
            uncaptured.iter().map(identity).collect::<Vec<_>>()
        );
        assert!(uncaptured.iter().all(|it| it.at.index.is_none()));
        Ok(())
    });
}

#[test]
fn the_discard_is_found_in_gfxreconstructs_capture_too() {
    attempt(|| {
        let folder = Folder::new();
        let program =
            GfxReconstruct::find()?.capturing(&example("shadow_cascades"), "peer.gfxr")?;
        folder.run(&program).unless_skipped()?.exits_with(0);
        let findings = folder.audit("peer.gfxr");
        assert_eq!(
            by_rule(&findings, "undefined-discard").objects[0].name.as_deref(),
            Some("shadow map")
        );
        Ok(())
    });
}

#[test]
fn the_fixed_renderer_is_clean_and_replays() {
    attempt(|| {
        let (folder, program) = (Folder::new(), example("shadow_cascades").args(["--fixed"]));
        folder.witness(&program, 0)?.assert_silent();
        GfxReconstruct::find()?.assert_replays_like_its_own(&folder, &program, 10)
    });
}
