//! Comparing two captures.

use crate::desk::{Desk, assert_has};
use crate::script::{Program, Script, at, image_info};
use ash::vk;
use serde_json::{Value, json};

fn diff(a: Script, b: Script, status: i32) -> Value {
    let desk = Desk::empty();
    desk.write("a.gfxr", a.bytes);
    desk.write("b.gfxr", b.bytes);
    desk.run("diff a.gfxr b.gfxr --format json", status).json()
}

fn summaries(diff: &Value) -> Vec<&str> {
    diff["divergences"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["summary"].as_str().unwrap())
        .collect()
}

/// Two threads each make an image and record a dispatch of the given size, in the given order.
fn threaded(last_id: u64, order: [usize; 2], sizes: [u64; 2], polls: usize) -> Script {
    let (mut script, mut recorded) = (Script::new(last_id, &Default::default()), [0; 2]);
    for (worker, thread) in order.into_iter().zip(2..) {
        script.thread = thread;
        script.create("vkCreateImage", &image_info().array_layers(worker as u32 + 1));
        let commands = script.command_buffer();
        script.record(commands, |it| it.call("vkCmdDispatch", &[commands, sizes[worker], 1, 1]));
        recorded[worker] = commands;
    }
    script.thread = 1;
    script.submit(&recorded);
    let fence = script.create("vkCreateFence", &vk::FenceCreateInfo::default());
    (0..polls).for_each(|_| {
        script.call_giving(vk::Result::NOT_READY, "vkGetFenceStatus", &[script.device, fence])
    });
    script
}

#[test]
fn ids_thread_order_and_polling_do_not_count() {
    let found = diff(threaded(0, [0, 1], [4, 8], 1), threaded(500, [1, 0], [4, 8], 9), 0);
    assert_eq!(
        found["results"],
        json!([{"what": "vkGetFenceStatus gave VK_NOT_READY", "a": "1", "b": "9"}])
    );
}

#[test]
fn a_change_is_found_despite_the_order_of_threads() {
    let found = diff(threaded(0, [0, 1], [4, 8], 0), threaded(500, [1, 0], [4, 9], 0), 1);
    assert_eq!(summaries(&found), ["vkCmdDispatch has other arguments"]);
    assert_eq!(
        found["divergences"][0]["arguments"],
        json!([{"what": "groupCountX", "a": "8", "b": "9"}])
    );
}

#[test]
fn the_first_divergence_names_the_frame_the_argument_and_the_finding() {
    let desk = Desk::with(&Program::default());
    desk.write(
        "b.gfxr",
        Program { discards_in: vec![3], last_id: 70, ..Program::default() }.script().bytes,
    );
    let text = desk.run("diff a.gfxr b.gfxr", 1).out;
    let parts = [
        "First divergence: vkCmdPipelineBarrier has other arguments\n  A: vkCmdPipelineBarrier in frame 3",
        "B: vkCmdPipelineBarrier in frame 3",
        "on VkImage 75 'GBuffer_Diffuse'",
        "pImageMemoryBarriers[0].oldLayout: VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL in A, VK_IMAGE_LAYOUT_UNDEFINED in B",
        "Findings only in B\n\nerror[undefined-discard]",
    ];
    assert_has(&text, &parts);
    assert!(!text.contains("Later divergence"), "{text}");
}

#[test]
fn extra_calls_failures_other_objects_and_another_order_are_told_apart() {
    let program = |change: &dyn Fn(&mut Script, [u64; 2])| {
        let mut script = Script::new(0, &Default::default());
        let twins = [(); 2].map(|()| script.create("vkCreateImage", &image_info()));
        change(&mut script, twins);
        script
    };
    let destroy = |order: &'static [usize]| {
        program(&|it, twins| {
            order.iter().for_each(|at| it.call("vkDestroyImage", &[it.device, twins[*at], 0]))
        })
    };
    let allocate = |result, size| {
        let info = vk::MemoryAllocateInfo::default().allocation_size(size);
        program(&|it, _| {
            it.call_giving(result, "vkAllocateMemory", &[it.device, at(&info), 0, at(&0u64)])
        })
    };
    let filled = |filler| Program { filler, ..Program::default() }.script();
    for (a, b, summary) in [
        (filled(2), filled(3), "only B has this vkCmdSetStencilReference"),
        (destroy(&[0, 1]), destroy(&[0]), "only A has this vkDestroyImage"),
        (destroy(&[0]), destroy(&[1]), "vkDestroyImage has other arguments"),
        (destroy(&[0, 1]), destroy(&[1, 0]), "both make the same calls here, in another order"),
        (
            allocate(vk::Result::SUCCESS, 1),
            allocate(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, 1),
            "vkAllocateMemory fails only in B",
        ),
    ] {
        assert_eq!(summaries(&diff(a, b, 1)), [summary]);
    }
    diff(allocate(vk::Result::SUCCESS, 1), allocate(vk::Result::SUCCESS, 4096), 0);
}

#[test]
fn capabilities_are_compared_where_both_asked() {
    let asking = |limit, asks_for_features: bool| {
        let mut script = Script::new(0, &Default::default());
        let mut properties = vk::PhysicalDeviceProperties::default();
        properties.limits.max_viewports = limit;
        script.call("vkGetPhysicalDeviceProperties", &[script.gpu, at(&properties)]);
        if asks_for_features {
            script.call(
                "vkGetPhysicalDeviceFeatures",
                &[script.gpu, at(&vk::PhysicalDeviceFeatures::default())],
            );
        }
        script
    };
    let found = diff(asking(1, true), asking(16, false), 0);
    assert_eq!(
        found["capabilities"],
        json!([{"what": "property maxViewports", "a": "1", "b": "16"}])
    );
}
