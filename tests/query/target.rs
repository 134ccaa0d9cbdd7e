//! The rule `unsupported-on-target`.

use crate::desk::{Desk, assert_has};
use crate::script::{Script, at, image_info};
use ash::vk;
use serde_json::{Value, json};

/// A desk with a capture that needs a little of everything.
pub fn demanding() -> Desk {
    let extensions = [c"VK_KHR_timeline_semaphore".as_ptr(), c"VK_EXT_mesh_shader".as_ptr()];
    let features = vk::PhysicalDeviceFeatures::default().geometry_shader(true);
    let mut core = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
    let mut mesh = vk::PhysicalDeviceMeshShaderFeaturesEXT::default().mesh_shader(true);
    let device = vk::DeviceCreateInfo::default()
        .enabled_extension_names(&extensions)
        .enabled_features(&features);
    let mut script = Script::new(0, &device.push_next(&mut core).push_next(&mut mesh));
    let depth = image_info()
        .format(vk::Format::D24_UNORM_S8_UINT)
        .usage(vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT)
        .samples(vk::SampleCountFlags::TYPE_8)
        .extent(vk::Extent3D { width: 8192, height: 8, depth: 1 });
    let image = script.create("vkCreateImage", &depth);
    script.name(<vk::Image as vk::Handle>::from_raw(image), "Depth");
    script.create("vkCreateSampler", &vk::SamplerCreateInfo::default().mip_lod_bias(0.5));
    let commands = script.command_buffer();
    script.record(commands, |script| {
        script.call("vkCmdDispatch", &[commands, 1, 70_000, 1]);
        script.call("vkCmdPipelineBarrier2", &[commands, at(&vk::DependencyInfo::default())]);
    });
    let desk = Desk::empty();
    desk.write("a.gfxr", script.bytes);
    desk
}

/// A GPU that has all of it, under the names of Vulkan 1.1's time.
pub fn capable() -> Value {
    json!({
        "profiles": {"VP_TEST": {"api-version": "1.3.200", "capabilities": ["device"]}},
        "capabilities": {"device": {
            "extensions": {"VK_EXT_mesh_shader": 1},
            "features": {
                "VkPhysicalDeviceFeatures": {"geometryShader": true},
                "VkPhysicalDeviceTimelineSemaphoreFeaturesKHR": {"timelineSemaphore": true},
                "VkPhysicalDeviceMeshShaderFeaturesEXT": {"meshShader": true},
            },
            "properties": {"VkPhysicalDeviceProperties": {"limits": {
                "maxImageDimension2D": 8192,
                "maxComputeWorkGroupCount": [65535, 70000, 65535],
                "framebufferDepthSampleCounts": ["VK_SAMPLE_COUNT_1_BIT", "VK_SAMPLE_COUNT_8_BIT"],
            }}},
            "formats": {"VK_FORMAT_D24_UNORM_S8_UINT": {"VkFormatProperties": {
                "optimalTilingFeatures": ["VK_FORMAT_FEATURE_DEPTH_STENCIL_ATTACHMENT_BIT"],
            }}},
        }},
    })
}

fn messages(desk: &Desk, profile: &Value) -> String {
    desk.write("gpu.json", format!("\u{feff}{profile:#}").replace('\n', "\r\n"));
    let ran = desk.run("audit a.gfxr --target gpu.json --rule unsupported-on-target --format jsonl --fail-on never", 0);
    Vec::from_iter(ran.column("/message").iter().map(|it| it.as_str().unwrap())).join("\n")
}

#[test]
fn a_capable_target_passes_with_promotions_and_unknowns_told() {
    let desk = demanding();
    assert_eq!(messages(&desk, &capable()), "");
    let report = &desk.run("info a.gfxr --target gpu.json --format json", 0).json()["target"];
    assert_eq!(report["promoted"], json!({"VK_KHR_timeline_semaphore": "1.2"}));
    assert!(report["unchecked"]["limits about which the target says nothing"].as_u64() > Some(0));
}

#[test]
fn each_lack_is_one_finding() {
    let desk = demanding();
    let limits = "/properties/VkPhysicalDeviceProperties/limits";
    for (pointer, value, expected) in [
        (
            "/extensions",
            json!({"VK_NV_mesh_shader": 1}),
            "vkCreateDevice enables VK_EXT_mesh_shader, which",
        ),
        (
            "/features/VkPhysicalDeviceFeatures/geometryShader",
            json!(false),
            "the feature geometryShader",
        ),
        (
            "/features/VkPhysicalDeviceTimelineSemaphoreFeaturesKHR",
            json!({}),
            "the feature timelineSemaphore",
        ),
        (
            "/formats",
            json!({"VK_FORMAT_D32_SFLOAT": {"VkFormatProperties": {}}}),
            "of VK_FORMAT_D24_UNORM_S8_UINT",
        ),
        (
            &format!("{limits}/maxImageDimension2D"),
            json!(4096),
            "maxImageDimension2D of 8192, and the target has 4096",
        ),
        (
            &format!("{limits}/maxComputeWorkGroupCount/1"),
            json!(65535),
            "maxComputeWorkGroupCount[1] of 70000",
        ),
        (&format!("{limits}/framebufferDepthSampleCounts"), json!(5), "needs 8 samples"),
    ] {
        let mut profile = capable();
        *profile["capabilities"]["device"].pointer_mut(pointer).unwrap() = value;
        let found = messages(&desk, &profile);
        assert!(found.contains(expected) && found.lines().count() == 1, "{pointer}: {found}");
    }
    assert_has(
        &desk.run("info a.gfxr --target gpu.json", 1).out,
        &["VkImage 5 'Depth'", "lacks 1"],
    );
}

#[test]
fn another_vendors_feature_of_the_same_name_does_not_count() {
    let profile = capable().to_string().replace("MeshShaderFeaturesEXT", "MeshShaderFeaturesNV");
    assert_has(&messages(&demanding(), &profile.parse().unwrap()), &["the feature meshShader"]);
}

#[test]
fn an_older_version_lacks_promoted_extensions_and_core_commands() {
    let mut profile = capable();
    profile["profiles"]["VP_TEST"]["api-version"] = "1.1.100".into();
    let expected =
        ["enables VK_KHR_timeline_semaphore", "vkCmdPipelineBarrier2 is part of Vulkan 1.3"];
    assert_has(&messages(&demanding(), &profile), &expected);
}

#[test]
fn a_mac_must_be_asked_for_and_lacks_part_of_the_core() {
    let mut profile = capable();
    let device = &mut profile["capabilities"]["device"];
    device["extensions"]["VK_KHR_portability_subset"] = 1.into();
    device["features"]["VkPhysicalDevicePortabilitySubsetFeaturesKHR"] =
        json!({"samplerMipLodBias": false, "triangleFans": false});
    let found = messages(&demanding(), &profile);
    let expected = [
        "VK_KHR_portability_enumeration",
        "VK_KHR_portability_subset",
        "vkCreateSampler relies on the portability feature samplerMipLodBias",
    ];
    assert_has(&found, &expected);
    assert_eq!(found.lines().count(), 3);
}

#[test]
fn a_capture_as_the_target_answers_only_for_what_it_asked() {
    let (desk, mut script) = (demanding(), Script::new(0, &Default::default()));
    script.call(
        "vkGetPhysicalDeviceFeatures",
        &[script.gpu, at(&vk::PhysicalDeviceFeatures::default())],
    );
    desk.write("other.gfxr", script.bytes);
    let report = &desk.run("info a.gfxr --target other.gfxr --format json", 1).json()["target"];
    assert_eq!(report["findings"].as_array().unwrap().len(), 1);
    assert_has(
        &report.to_string(),
        &["Test GPU", "geometryShader", "\"extensions about which the target says nothing\":1"],
    );
    desk.run("info a.gfxr --target a.gfxr", 0);
}

#[test]
fn unusable_profiles_are_explained() {
    let (desk, mut two) = (demanding(), capable());
    two["profiles"]["VP_MORE"] =
        json!({"api-version": "1.3.0", "capabilities": [], "profiles": ["VP_TEST"]});
    for (text, explanation) in [
        ("{\n\"a\": ".into(), "line 2"),
        ("{}".into(), "neither a capture nor Vulkan Profiles JSON"),
        (capable().to_string().replace("[\"device\"]", "[\"gone\"]"), "'gone' are missing"),
        (two.to_string(), "choose a profile among VP_MORE, VP_TEST"),
    ] {
        desk.write("gpu.json", text);
        assert_has(&desk.run("info a.gfxr --target gpu.json", 2).err, &["gpu.json: ", explanation]);
    }
    desk.run("info a.gfxr --target gpu.json --profile VP_MORE", 0);
}
