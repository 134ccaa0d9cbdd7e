//! `info`, `convert`, `calls`, `objects` and `history`.

use crate::desk::{Desk, assert_has};
use crate::script::{BUFFER, IMAGE, Program};
use serde_json::{Value, json};
use vkwitness::format::write;

/// Its frames span several chunks of the index each.
fn long() -> Program {
    Program { filler: 20_000, ..Program::default() }
}

#[test]
fn info_describes_the_capture() {
    let desk = Desk::with(&Program::default());
    let info = desk.run("info a.gfxr --format json", 0).json();
    assert_eq!([&info["frames"], &info["submits"], &info["last_frame"]], [4, 4, 5]);
    assert_eq!(info["call_counts"]["vkCmdPipelineBarrier"], 8);
    assert_eq!(info["memory"]["peak_bytes"], 2 << 20);
    assert_has(&desk.run("info a.gfxr", 0).out, &["'script'", "Test GPU", "4, numbered 1-4"]);
}

#[test]
fn slices_hold_the_very_lines_of_the_whole() {
    let desk = Desk::with(&long());
    let whole = desk.run("convert a.gfxr", 0).out;
    let lines = Vec::from_iter(whole.split_inclusive('\n').skip(1));
    for (option, boundary, first) in
        [("frames", "vkQueuePresentKHR", 1), ("submits", "vkQueueSubmit", 0)]
    {
        let parts = Vec::from_iter(lines.split_inclusive(|line| line.contains(boundary)));
        let slice =
            desk.run(&format!("convert a.gfxr --{option} {},{}", first + 3, first + 1), 0).out;
        assert!(
            slice.split_once('\n').unwrap().1 == [parts[1], parts[3]].concat().concat(),
            "{option}"
        );
    }
}

#[test]
fn a_slice_keeps_names_from_before_it() {
    let desk = Desk::with(&long());
    let names = desk.run("convert a.gfxr --frames 3 --names", 0).column("/names");
    assert_eq!(names.last(), Some(&json!({"5": IMAGE, "7": BUFFER})));
    let line = desk.run("calls a.gfxr --frames 3 --name *copy*", 0).out;
    assert_has(&line, &["frame 3", "VkImage 5 'GBuffer_Diffuse'", "VK_IMAGE_ASPECT_COLOR_BIT"]);
}

#[test]
fn calls_are_chosen_by_name_object_and_label() {
    let desk = Desk::with(&long());
    let calls = |filter: &str| desk.run(&format!("calls a.gfxr --format jsonl {filter}"), 0);
    assert_eq!(
        calls("--name vkCmdClear*,vkQueueSubmit").column("/frame"),
        [1, 1, 2, 2, 3, 3, 4, 4]
    );
    let on_buffer = [
        "vkCreateBuffer",
        "vkSetDebugUtilsObjectNameEXT",
        "vkBindBufferMemory",
        "vkCmdCopyImageToBuffer",
    ];
    assert_eq!(calls("--object Readback").column("/call")[..4], on_buffer);
    assert_eq!(calls("--object 7 --frames 2-3").column("/frame"), [2, 3]);
    assert_eq!(
        calls("--label fill* --frames 2").column("/labels"),
        vec![json!(["Filler"]); 20_001]
    );
    assert_eq!(calls("--name *Barrier --frames 4").column("/source/line"), [2]);
}

#[test]
fn objects_are_listed_with_their_lifetimes() {
    let desk = Desk::with(&Program::default());
    let images = desk.run("objects a.gfxr --type image --format jsonl", 0);
    assert_eq!(images.column("/name"), [IMAGE]);
    assert_eq!(images.column("/destroyed/frame"), [5]);
    assert_eq!(
        desk.run("objects a.gfxr --name * --format jsonl", 0).column("/name"),
        [IMAGE, BUFFER]
    );
}

#[test]
fn history_shows_a_discard_after_the_first_frame_and_that_it_matters() {
    let desk = Desk::with(&Program { discards_in: vec![3], ..long() });
    let events = desk.run("history a.gfxr GBuffer_Diffuse --format jsonl --frames 2-3", 0);
    let kinds =
        ["transition", "write", "transition", "read", "transition", "write", "discard", "read"];
    assert_eq!(events.column("/kind"), kinds);
    let discard = &events.lines()[6];
    assert_eq!([&discard["frame"], &discard["source"]["line"]], [3, 2]);
    assert_eq!(
        [&discard["old_layout"], &discard["contents"]],
        ["VK_IMAGE_LAYOUT_UNDEFINED", "discarded"]
    );
    let text = desk.run("history a.gfxr GBuffer_Diffuse --kind discard", 0).out;
    assert_has(
        &text,
        &["UNDEFINED -> TRANSFER_SRC_OPTIMAL", "passes.c:2", "error[undefined-discard]"],
    );
}

#[test]
fn history_shows_a_buffer_destroyed_before_its_last_use() {
    let desk = Desk::with(&Program { destroys_early: true, ..Program::default() });
    let kinds = desk.run("history a.gfxr Readback --format jsonl", 0).column("/kind");
    assert_eq!(kinds[..7], ["create", "name", "bind", "write", "write", "write", "destroy"]);
    let text = desk.run("history a.gfxr Readback", 0).out;
    assert_has(
        &text,
        &["error[use-after-destroy]", "vkDestroyBuffer, frame 4", "vkQueueSubmit, frame 4"],
    );
}

#[test]
fn what_is_not_in_the_file_is_an_error_that_says_what_is() {
    let desk = Desk::with(&Program::default());
    desk.write("compute.gfxr", Program { presents: false, ..Program::default() }.script().bytes);
    for (arguments, explanation) in [
        ("convert a.gfxr --frames 2,100-110", "no frame 100-110: the capture has frames 1-5"),
        ("audit a.gfxr --frames 0-2", "frames count from 1"),
        ("calls a.gfxr --submits 9", "has submits 0-3"),
        ("calls compute.gfxr --frames 2", "never presents"),
        ("history a.gfxr gbuffer_difuse", "the closest names are 'GBuffer_Diffuse', 'Readback'"),
        ("audit a.gfxr --object 999", "no object has the id or name '999'"),
        ("calls a.gfxr --label Shadow", "the closest are 'Filler'"),
        ("calls a.gfxr --name vkCmdDarw", "no Vulkan command matches"),
        ("objects a.gfxr --type texture", "VkImage"),
        ("audit a.gfxr --rule undefined-discrad", "undefined-discard"),
    ] {
        let ran = desk.run(arguments, 2);
        assert_has(&ran.err, &[explanation]);
        assert_eq!(ran.out, "");
    }
}

#[test]
fn large_uploads_are_stepped_over() {
    let (desk, mut script) = (Desk::empty(), Program::default().script());
    for size in [3 << 20, 600 << 10] {
        script.bytes.extend(write::fill_header(1, 6, 0, size));
        script.bytes.resize(script.bytes.len() + size, 7);
        script.call("vkDeviceWaitIdle", &[script.device]);
    }
    desk.write("a.gfxr", &script.bytes);
    let lines = desk.run("convert a.gfxr --frames 5", 0);
    assert_eq!(lines.column("/meta/args/size"), [3 << 20, 600 << 10]);
    assert_eq!(lines.column("/function/return"), vec![Value::from("VK_SUCCESS"); 2]);
    desk.write("a.gfxr", &script.bytes[..script.bytes.len() - 100]);
    assert_has(&desk.run("info a.gfxr", 0).err, &["ends inside a block"]);
}

#[test]
fn completions_know_the_subcommands() {
    assert_has(&Desk::empty().run("completions bash", 0).out, &["history", "--frames"]);
}
