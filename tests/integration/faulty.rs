//! Each faulty program gives exactly its finding, and its correct twin gives none.

use vkwitness::finding::Severity;

use crate::harness::{Checked, Folder, Program, assert_contains, attempt, lines_under, scenario};

#[derive(Clone, Copy)]
struct Expected {
    rule: &'static str,
    /// The subject's debug name.
    object: &'static str,
    /// Words that the fix must hold.
    fix: &'static str,
    /// The role of a related call that must have a line in the scenario.
    related: Option<&'static str>,
    /// The subject's aspect, mip level and layer.
    part: Option<(&'static str, u32, u32)>,
    frame: u64,
    count: u64,
    status: i32,
    hardware_layer: bool,
}

/// A scenario makes its mistake in the second frame, and repeats it in the third.
const fn rule(rule: &'static str, fix: &'static str, related: Option<&'static str>) -> Expected {
    let (object, part) = ("victim", None);
    Expected {
        rule,
        object,
        fix,
        related,
        part,
        frame: 2,
        count: 2,
        status: 0,
        hardware_layer: false,
    }
}

const DISCARD: Expected = rule("undefined-discard", "TRANSFER_DST_OPTIMAL", Some("read"));
const RETRANSITION: Expected =
    rule("undefined-retransition", "TRANSFER_DST_OPTIMAL", Some("write"));
const DEAD: Expected = rule("use-after-destroy", "", Some("destroy"));
const BUSY: Expected = rule("destroy-in-flight", "ait", Some("submit"));
const RESET: Expected = rule("reset-in-flight", "ait", Some("submit"));
const LEAK: Expected = rule("leak", "", Some("create"));
const UNWRITTEN: Expected = rule("uninitialized-read", "", None);
const LAYOUT: Expected = rule("layout-mismatch", "GENERAL", None);
const RAW: Expected = rule("read-after-write", "TRANSFER_READ", Some("write"));
const WAR: Expected = rule("write-after-read", "COPY", Some("read"));
const WAW: Expected = rule("write-after-write", "TRANSFER_WRITE", Some("write"));
const REUSE: Expected = rule("semaphore-reuse", "swapchain image", None).of("frame rendered");
const HOST_WRITE: Expected = rule("host-write-in-flight", "ait", None);
const OWNERSHIP: Expected =
    Expected { hardware_layer: true, ..rule("queue-ownership", "amily", None) };
const UNFLUSHED: Expected =
    Expected { hardware_layer: true, ..rule("missing-flush", "vkFlushMappedMemoryRanges", None) };

impl Expected {
    const fn of(self, object: &'static str) -> Self {
        Self { object, ..self }
    }

    const fn fix(self, fix: &'static str) -> Self {
        Self { fix, ..self }
    }

    /// The earlier access is a layout transition.
    const fn after_transition(self) -> Self {
        Self { related: Some("transition"), ..self }
    }

    const fn part(self, aspect: &'static str, mip: u32, layer: u32) -> Self {
        Self { part: Some((aspect, mip, layer)), ..self }
    }

    fn program(&self, folder: &Folder, name: &str) -> Program {
        if self.hardware_layer {
            scenario(name).with_hardware_layer(folder)
        } else {
            scenario(name)
        }
    }

    fn is_reported(self, name: &str) -> Checked {
        const SOURCES: &str = "examples/scenarios/faulty/";
        let folder = Folder::new();
        let witnessed = folder.witness(&self.program(&folder, name), self.status)?;
        let finding = witnessed.only_finding();
        println!("{}", witnessed.outcome);

        assert_eq!(finding.rule, self.rule);
        assert_eq!(finding.severity == Severity::Note, self.rule == RETRANSITION.rule);
        assert_eq!(finding.objects[0].name.as_deref(), Some(self.object));
        assert_eq!((finding.at.frame, finding.count), (self.frame, self.count), "frame and count");
        assert_contains(&finding.fix, self.fix);
        if let Some((aspect, mip, layer)) = self.part {
            let part = finding.objects[0].subresource.as_ref().expect("a subresource");
            assert_eq!(part.aspects.join("+").to_lowercase(), aspect);
            assert_eq!(
                [part.base_mip, part.mip_count, part.base_layer, part.layer_count],
                [mip, 1, layer, 1]
            );
        }
        let lines = lines_under(&finding.at, SOURCES);
        assert!(lines.first().is_some_and(|line| line.ends_with("// guilty")), "blames {lines:#?}");
        if let Some(role) = self.related {
            let related = finding.related.iter().find(|it| it.role == role);
            let related = related.unwrap_or_else(|| panic!("no related {role}"));
            assert!(
                !lines_under(&related.at, "examples/scenarios/").is_empty(),
                "the {role} has no line"
            );
        }
        assert_contains(&witnessed.outcome.stderr, self.rule);
        Ok(())
    }

    fn twin_is_silent(self, name: &str) -> Checked {
        let folder = Folder::new();
        folder.witness(&self.program(&folder, &format!("{name}.fixed")), 0)?.assert_silent();
        Ok(())
    }
}

macro_rules! pairs {
    ($($(#[$attribute:meta])? $name:ident: $expected:expr,)*) => {
        $(mod $name {
            use super::*;

            #[test]
            $(#[$attribute])?
            fn is_reported() {
                attempt(|| $expected.is_reported(stringify!($name)));
            }

            #[test]
            fn twin_is_silent() {
                attempt(|| $expected.twin_is_silent(stringify!($name)));
            }
        })*
    };
}

pairs! {
    discard_by_barrier: DISCARD,
    discard_by_legacy_barrier: DISCARD,
    discard_by_event: DISCARD,
    discard_by_initial_layout: DISCARD,
    discard_in_secondary: DISCARD,
    discard_read_in_secondary: DISCARD,
    discard_across_submits: DISCARD,
    discard_across_frames: DISCARD,
    discard_then_image_copy: DISCARD,
    discard_then_blit: DISCARD,
    discard_then_resolve: DISCARD,
    discard_then_load: DISCARD,
    discard_then_present: DISCARD.of("back buffer"),
    discard_then_sample: DISCARD,
    discard_then_storage_read: DISCARD,
    discard_by_pass_load_op: DISCARD.fix("LOAD_OP_LOAD"),
    discard_by_rendering_load_op: DISCARD.fix("LOAD_OP_LOAD"),
    discard_then_blend: DISCARD.fix("LOAD_OP_LOAD"),
    discard_by_pass_store_op: DISCARD.fix("STORE_OP_STORE"),
    discard_by_rendering_store_op: DISCARD.fix("STORE_OP_STORE"),
    discard_of_another_mip: DISCARD.part("color", 1, 0),
    discard_of_another_layer: DISCARD.part("color", 0, 1),
    discard_of_another_aspect: DISCARD.part("stencil", 0, 0),
    retransition_by_barrier: RETRANSITION,
    retransition_by_legacy_barrier: RETRANSITION,

    dead_buffer: DEAD,
    dead_image: DEAD,
    dead_pipeline: DEAD,
    dead_buffer_with_successors: DEAD,
    dead_image_behind_view: DEAD,
    dead_buffer_in_descriptor: DEAD,
    dead_buffer_in_recording: DEAD,
    dead_buffer_in_secondary: DEAD,
    dead_view_in_descriptor: DEAD.of("victim view"),
    dead_view_in_framebuffer: DEAD.of("victim view"),
    dead_sampler_in_descriptor: DEAD.of("victim sampler"),
    dead_memory_behind_buffer: DEAD.of("victim memory"),
    dead_memory_behind_image: DEAD.of("victim memory"),
    dead_buffer_then_sigkill: Expected { count: 1, status: 128 + libc::SIGKILL, ..DEAD },

    busy_buffer: BUSY,
    busy_buffer_in_secondary: BUSY,
    busy_buffer_in_descriptor: BUSY,
    busy_image_behind_view: BUSY,
    busy_semaphore: BUSY,
    busy_fence: BUSY,
    busy_event: BUSY,
    busy_query_pool: BUSY,
    busy_after_earlier_fence: BUSY,
    busy_after_earlier_timeline_value: BUSY,
    busy_after_failed_poll: BUSY,
    busy_memory: BUSY.of("victim memory"),
    busy_view_in_descriptor: BUSY.of("victim view"),
    busy_view_in_framebuffer: BUSY.of("victim view"),
    busy_sampler: BUSY.of("victim sampler"),
    busy_pipeline: BUSY.of("sampling"),
    busy_framebuffer: BUSY.of("framebuffer"),
    busy_command_pool: BUSY.of("victim commands pool"),
    busy_command_buffer_freed: BUSY.of("victim commands"),
    busy_command_buffer_reset: RESET.of("victim commands"),
    busy_command_buffer_rerecorded: RESET.of("victim commands"),
    busy_command_pool_reset: RESET.of("victim commands pool"),
    busy_descriptor_pool_reset: RESET.of("descriptor pool"),
    busy_fence_reset: RESET,

    leaked_buffer: LEAK,
    leaked_semaphore: LEAK,
    leaked_memory: LEAK.of("victim memory"),
    leaked_image_view: LEAK.of("victim view"),

    unwritten_buffer: UNWRITTEN,
    unwritten_buffer_half: UNWRITTEN,
    unwritten_image_copied: UNWRITTEN,
    unwritten_image_loaded: UNWRITTEN,
    unwritten_image_sampled: UNWRITTEN,
    unwritten_outside_render_area: UNWRITTEN,
    unwritten_image_presented: Expected { frame: 3, ..UNWRITTEN.of("back buffer") },
    unwritten_mip: UNWRITTEN.part("color", 2, 0),

    layout_in_barrier: LAYOUT,
    layout_in_later_submit: LAYOUT,
    layout_in_secondary: LAYOUT,
    layout_in_copy: LAYOUT,
    layout_in_rendering: LAYOUT,
    layout_in_render_pass: LAYOUT,
    layout_in_descriptor: LAYOUT,
    layout_in_host_copy: LAYOUT,
    layout_of_one_layer: LAYOUT.part("color", 0, 1),
    layout_at_present: LAYOUT.of("back buffer").fix("PRESENT_SRC"),

    raw_copy: RAW,
    raw_upload: RAW,
    raw_after_update: RAW,
    raw_after_download: RAW,
    raw_after_query_copy: RAW,
    raw_in_secondary: RAW,
    raw_overlapping_bytes: RAW,
    raw_vertices: RAW.fix("VERTEX_ATTRIBUTE_READ"),
    raw_indices: RAW.fix("INDEX_READ"),
    raw_indirect_draw: RAW.fix("INDIRECT_COMMAND_READ"),
    raw_indices_of_indirect_draw: RAW.fix("INDEX_READ"),
    raw_vertices_of_indirect_draw: RAW.fix("VERTEX_ATTRIBUTE_READ"),
    raw_indirect_dispatch: RAW.fix("INDIRECT_COMMAND_READ"),
    raw_structure_build: RAW.fix("ACCELERATION_STRUCTURE_BUILD"),
    waw_fills: WAW,
    waw_aliased_buffers: WAW,
    war_copy_then_fill: WAR,

    barrier_lacks_source_stage: RAW,
    barrier_lacks_source_access: RAW,
    barrier_lacks_target_stage: RAW,
    barrier_lacks_target_access: RAW,
    legacy_barrier_lacks_access: RAW,
    barrier_on_another_buffer: RAW,
    barrier_on_too_few_bytes: RAW,
    barrier_chain_broken: RAW,
    event_lacks_access: RAW,
    legacy_event_set_too_early: RAW,

    raw_storage_buffer: RAW.fix("COMPUTE_SHADER"),
    raw_switched_on_by_constant: RAW.fix("COMPUTE_SHADER"),
    raw_texel_buffer: RAW.fix("COMPUTE_SHADER"),
    raw_copied_descriptor: RAW.fix("COMPUTE_SHADER"),
    raw_template_descriptor: RAW.fix("COMPUTE_SHADER"),
    raw_pushed_descriptor: RAW.fix("COMPUTE_SHADER"),
    raw_update_after_bind: RAW.fix("COMPUTE_SHADER"),
    raw_shader_object: RAW.fix("COMPUTE_SHADER"),
    raw_between_dispatches: RAW.fix("COMPUTE_SHADER"),
    raw_uniform_buffer: RAW.fix("UNIFORM_READ"),
    raw_dynamic_offset: RAW.fix("UNIFORM_READ"),
    raw_fragment_shader: RAW.fix("FRAGMENT_SHADER"),
    raw_in_secondary_of_a_pass: RAW.fix("FRAGMENT_SHADER"),
    raw_pipeline_library: RAW.fix("FRAGMENT_SHADER"),
    raw_mesh_shader: RAW.fix("MESH_SHADER"),
    war_between_dispatches: WAR.fix("COMPUTE_SHADER"),
    waw_between_dispatches: WAW.fix("COMPUTE_SHADER"),
    waw_ring_slot_refilled: WAW,

    waw_clears: WAW,
    waw_same_plane: WAW,
    waw_blit: WAW,
    waw_resolve: WAW,
    waw_transition_after_clear: WAW,
    waw_same_mip: WAW.part("color", 1, 0),
    war_transition_after_copy: WAR.fix("VK_PIPELINE_STAGE_TRANSFER_BIT"),
    raw_sample_after_transition: RAW.fix("FRAGMENT_SHADER").after_transition(),
    raw_load_after_transition: RAW.fix("COLOR_ATTACHMENT_READ").after_transition(),
    waw_color_passes: WAW.fix("COLOR_ATTACHMENT_WRITE"),
    waw_overlapping_render_areas: WAW.fix("COLOR_ATTACHMENT_WRITE"),
    waw_multiview_layer: WAW.fix("COLOR_ATTACHMENT_WRITE"),
    waw_resolve_attachment: WAW.fix("COLOR_ATTACHMENT_WRITE"),
    waw_depth_passes: WAW.fix("DEPTH_STENCIL_ATTACHMENT_WRITE"),
    raw_after_final_layout: RAW.after_transition(),
    raw_input_attachment: RAW.fix("INPUT_ATTACHMENT_READ").after_transition(),

    raw_across_command_buffers: RAW,
    raw_across_submits: RAW,
    semaphore_wait_stage_too_late: RAW,
    legacy_semaphore_wait_stage_too_late: RAW,
    timeline_signal_stage_too_early: RAW,
    timeline_value_too_low: RAW,
    waw_resubmitted: WAW,
    war_transition_before_acquire: WAR.of("back buffer").fix("srcStageMask"),
    raw_present_before_rendered: RAW.of("back buffer").fix("semaphore").after_transition(),
    present_semaphore_signalled_again: Expected { frame: 3, ..REUSE },

    ownership_never_transferred: OWNERSHIP,
    ownership_never_acquired: OWNERSHIP,
    ownership_never_released: OWNERSHIP,
    ownership_of_image_never_acquired: OWNERSHIP,
    raw_across_queues: Expected { hardware_layer: true, ..RAW.fix("semaphore") },

    host_overwrites_copy_source: HOST_WRITE,
    host_overwrites_vertices: HOST_WRITE,
    host_overwrites_descriptor_range: HOST_WRITE,
    host_overruns_ring: HOST_WRITE,
    host_writes_after_signal: HOST_WRITE,
    unflushed_write: UNFLUSHED,
    flushed_too_little: UNFLUSHED,
}
