//! The vendors' extensions, played by `examples/fault_layer.rs`.

use super::*;
use crate::harness::{assert_contains, attempt};

fn dumped_with(extensions: &[&str], tier: &str, name: &str) -> Checked<Dumped> {
    let folder = Folder::new();
    let program = losing(name).with_fault_layer(&folder, extensions);
    Dumped::by(folder, &["--crash-dump", tier], &program, GAVE_UP)
}

fn assert_fault_in_particles(dumped: &Dumped) {
    dumped.assert_blames("use-after-free", "Frame/Simulate", "vkCmdDispatch", "Particles");
    assert_eq!(dumped.cause()["confidence"], "high");
    let (fault, pointer) = (
        &dumped.json["faults"]["page_faults"][0],
        &dumped.json["shaders"][0]["actions"][0]["pointers"][0],
    );
    let number = |value| u64::from_str_radix(&text(value)[2..], 16).unwrap();
    assert_eq!(number(&fault["first"]), number(&pointer["address"]) & !0xfff);
    assert_eq!(number(&fault["last"]), number(&pointer["address"]) | 0xfff);
    assert_guilty(&items(&fault["owners"]).last().unwrap()["ended_by"]);
    assert_contains(&dumped.text(&[]), "ring gfx timed out (vendor code 0xdead");
}

#[test]
fn the_free_tier_gets_the_fault_address_from_either_extension() {
    attempt(|| {
        for extension in ["VK_EXT_device_fault", "VK_KHR_device_fault"] {
            let dumped = dumped_with(&[extension, "VK_AMD_buffer_marker"], "free", "freed_buffer")?;
            assert_fault_in_particles(&dumped);
            assert_eq!(dumped.json["faults"]["vendor_binary_size"], 0);
            assert!(dumped.json["details"]["device"]["means"]["marks"].is_null());
        }
        Ok(())
    });
}

#[test]
fn binding_reports_give_every_owner_and_the_vendors_binary_is_exported() {
    attempt(|| {
        for extension in ["VK_EXT_device_fault", "VK_KHR_device_fault"] {
            let extensions = [extension, "VK_EXT_device_address_binding_report"];
            let dumped = dumped_with(&extensions, "medium", "freed_buffer")?;
            assert_fault_in_particles(&dumped);
            let fault = &dumped.json["faults"]["page_faults"][0];
            let owners =
                Vec::from_iter(items(&fault["owners"]).map(|it| text(&it["object"]["name"])));
            assert_eq!(owners, ["Particles memory", "Particles"]);
            assert!(
                items(&fault["neighbours"]).any(|it| it["is_from_driver"] == true),
                "{fault:#}"
            );
            dumped.text(&["--export", "out"]);
            assert_eq!(
                std::fs::read(dumped.folder.path("out/vendor.bin")).unwrap(),
                b"waves and registers"
            );
        }
        Ok(())
    });
}

#[test]
fn markers_and_checkpoints_name_the_draw_inside_a_pass() {
    attempt(|| {
        let ways = [
            ("VK_AMD_buffer_marker", "buffer_markers"),
            ("VK_NV_device_diagnostic_checkpoints", "checkpoints"),
        ];
        for (extension, method) in ways {
            let dumped = dumped_with(&[extension, "VK_KHR_device_fault"], "high", "endless_draw")?;
            assert_eq!(dumped.json["details"]["device"]["means"]["marks"], method);
            dumped.assert_blames("endless-work", "Frame/Volumetrics", "vkCmdDraw", "Fog");
            assert_guilty(&dumped.cause()["action"]);
            let statuses =
                ["vkCmdDraw(3, 1,", "vkCmdDraw(3, 50,", "Read back"].map(|it| dumped.status_of(it));
            assert_eq!(statuses, ["finished", "in_flight", "not_started"]);
        }
        Ok(())
    });
}

#[test]
fn the_high_tier_has_the_drivers_machine_code() {
    attempt(|| {
        let dumped =
            dumped_with(&["VK_KHR_pipeline_executable_properties"], "high", "endless_dispatch")?;
        let hash = text(&dumped.json["shaders"][0]["shaders"][0]["hash"]);
        let listing = dumped.text(&["--shader", &hash[..6]]);
        assert_contains(&listing, "OpLoopMerge");
        assert_contains(&listing, "s_endpgm");
        Ok(())
    });
}
