//! Our JSON for a call is `gfxrecon-convert`'s. That also shows that it decodes what we encode.

use crate::files;
use crate::memory::Memory;
use crate::random::Generator;
use serde_json::Value;
use std::path::Path;
use std::process::Command;
use vkwitness::codec::{self, encode::Outputs};
use vkwitness::query::{Capture, Conversion, Options};
use vkwitness::schema::{self, COMMANDS, STRUCTS, Struct, Timing};

fn lines(text: &[u8]) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    str::from_utf8(text).unwrap().lines().skip(1).map(parse).collect()
}

fn ours(capture: &Path) -> Vec<Value> {
    let mut text = Vec::new();
    let capture = Capture::open_with(capture, Options { cache: None, on_progress: None }).unwrap();
    capture.convert(&Conversion::default(), &mut text).unwrap();
    assert_eq!(capture.flaws(), []);
    lines(&text)
}

fn assert_same_as_peer(peer: &Path, capture: &Path) {
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut convert = Command::new(peer);
    convert.args(["--format", "jsonl", "--output"]).args([output.path(), capture]);
    assert!(convert.output().unwrap().status.success());
    let (ours, theirs) = (ours(capture), lines(&std::fs::read(output).unwrap()));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert!(ours == theirs, "in {}:\n{ours}\n{theirs}", capture.display());
    }
    assert_eq!(ours.len(), theirs.len());
}

fn assert_calls_convert_alike(calls: &[files::Call]) {
    let Some(peer) = crate::peer::current_tool("convert") else { return };
    let capture = tempfile::NamedTempFile::new().unwrap();
    let mut bytes = files::capture_of(calls);
    // In version 0.1 frames end at markers only, so random presents end none.
    bytes[8] = 1;
    std::fs::write(&capture, bytes).unwrap();
    assert_same_as_peer(&peer, capture.path());
}

#[test]
fn every_command_converts_alike() {
    // The peer cannot decode the first two, and crashes on a build without geometries.
    const LEFT_OUT: [&str; 3] = [
        "vkCmdPushDescriptorSetWithTemplate",
        "vkCmdPushDescriptorSetWithTemplate2",
        "vkCmdBuildAccelerationStructuresKHR",
    ];
    let mut generator = Generator::tame(1);
    let recorded =
        COMMANDS.iter().filter(|it| it.timing != Timing::Never && !LEFT_OUT.contains(&it.name));
    let calls =
        recorded.flat_map(|command| [command; 6]).map(|it| files::random_call(it, &mut generator));
    assert_calls_convert_alike(&Vec::from_iter(calls));
}

#[test]
fn every_chained_struct_converts_alike() {
    // The peer reads these only as members, and misprints layer settings of 64 bits.
    const LEFT_OUT: [&str; 11] = [
        "VkAccelerationStructureGeometryKHR",
        "VkCopyImageToMemoryInfo",
        "VkCopyMemoryToImageInfo",
        "VkDataGraphPipelineConstantARM",
        "VkDescriptorGetInfoEXT",
        "VkImageToMemoryCopy",
        "VkIndirectCommandsLayoutTokenEXT",
        "VkIndirectExecutionSetCreateInfoEXT",
        "VkLayerSettingsCreateInfoEXT",
        "VkMemoryToImageCopy",
        "VkWriteDescriptorSet",
    ];
    let carrier = schema::command_by_name("vkCreateFence").unwrap();
    let mut generator = Generator::tame(2);
    let is_link = |it: &&Struct| it.s_type.is_some() && !it.name.contains("WithTemplate");
    let links = STRUCTS.iter().filter(is_link).filter(|it| !LEFT_OUT.contains(&it.name));
    let calls = links.flat_map(|link| [link; 4]).map(|link| {
        let mut call = generator.call(carrier);
        *member(member(&mut call, "pCreateInfo"), "pNext") = generator.structure(link);
        (carrier, Memory::default().encode_call(carrier, &call, Outputs::Filled))
    });
    assert_calls_convert_alike(&Vec::from_iter(calls));
}

fn member<'a, 'v>(owner: &'a mut codec::Value<'v>, name: &str) -> &'a mut codec::Value<'v> {
    let codec::Value::Struct(_, members) = owner else { panic!("{owner:?} has no {name}") };
    &mut members.iter_mut().find(|member| member.0 == name).unwrap().1
}

#[test]
fn sample_captures_convert_alike() {
    let Some(peer) = crate::peer::current_tool("convert") else { return };
    files::samples().iter().for_each(|capture| assert_same_as_peer(&peer, capture));
}
