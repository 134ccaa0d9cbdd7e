//! `destroy-in-flight` and `reset-in-flight`: nothing has told the program that the work is done.

use ash::vk::{self, Handle};

use crate::scene::Scene;
use crate::support::{Batch, Binding, Buffer, Cmd, Image, ImageDesc, Pipeline, Use};

scenarios! { Pair:
    busy_buffer needs HostImport,
    busy_memory needs HostImport,
    busy_buffer_in_secondary needs HostImport,
    busy_buffer_in_descriptor needs HostImport,
    busy_image_behind_view needs HostImport,
    busy_view_in_descriptor needs HostImport,
    busy_sampler needs HostImport,
    busy_pipeline needs HostImport,
    busy_framebuffer needs HostImport,
    busy_view_in_framebuffer needs HostImport,
    busy_command_pool needs HostImport,
    busy_semaphore needs HostImport,
    busy_fence needs HostImport,
    busy_event needs HostImport,
    busy_query_pool needs HostImport,
    busy_after_earlier_fence,
    busy_after_earlier_timeline_value,
    busy_after_failed_poll,
    busy_command_buffer_freed needs HostImport,
    busy_command_buffer_reset needs HostImport,
    busy_command_buffer_rerecorded needs HostImport,
    busy_command_pool_reset needs HostImport,
    busy_descriptor_pool_reset needs HostImport,
    busy_fence_reset needs HostImport,
}

fn destroy(s: &Scene, object: impl Handle + Copy) {
    s.destroy(object); // guilty
}

fn filling<'a>(s: &'a Scene) -> (Buffer, Cmd<'a>) {
    let buffer = s.buffer("victim", 256);
    (buffer, s.primary("victim commands").record(|cmd| cmd.fill(buffer, 0)))
}

fn filled<'a>(s: &'a Scene) -> (Buffer, Cmd<'a>) {
    let (buffer, cmd) = filling(s);
    s.finish(Batch::of(&[cmd]));
    (buffer, cmd)
}

fn busy_buffer(s: &Scene) {
    destroy(s, filled(s).0.handle);
}

fn busy_memory(s: &Scene) {
    destroy(s, filled(s).0.memory);
}

fn busy_buffer_in_secondary(s: &Scene) {
    let buffer = s.buffer("victim", 256);
    s.run_unobserved(|cmd| cmd.execute(s.record_secondary(|cmd| cmd.fill(buffer, 0))));
    destroy(s, buffer.handle);
}

fn busy_buffer_in_descriptor(s: &Scene) {
    let buffer = s.zeros("victim");
    s.run_unobserved(|cmd| s.copy_word(cmd, buffer, s.scratch()));
    destroy(s, buffer.handle);
}

struct Sampled {
    image: Image,
    view: vk::ImageView,
    sampler: vk::Sampler,
    pipeline: Pipeline,
    pool: vk::DescriptorPool,
}

fn sampled(s: &Scene) -> Sampled {
    let image = s.image("victim", ImageDesc::COLOR);
    s.run(|cmd| {
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.clear(image);
        cmd.transition(image, Use::COPY_DST, Use::SAMPLED);
    });
    let (view, sampler, pipeline) =
        (s.view(image), s.sampler("victim sampler"), s.sampling_pipeline());
    let pool = s.descriptor_pool(1, Default::default());
    let set = s.allocate_set(pool, pipeline);
    s.update_set(set, &[Binding::sampled(view, sampler)]);
    s.run_unobserved(|cmd| s.render(cmd, || cmd.draw_with(pipeline, set)));
    Sampled { image, view, sampler, pipeline, pool }
}

fn busy_image_behind_view(s: &Scene) {
    destroy(s, sampled(s).image.handle);
}

fn busy_view_in_descriptor(s: &Scene) {
    destroy(s, sampled(s).view);
}

fn busy_sampler(s: &Scene) {
    destroy(s, sampled(s).sampler);
}

fn busy_pipeline(s: &Scene) {
    destroy(s, sampled(s).pipeline.handle);
}

fn rendered(s: &Scene) -> (vk::Framebuffer, vk::ImageView) {
    let target = s.attachment(s.image("victim", ImageDesc::COLOR));
    let pass = s.pass(target, Use::NOTHING, Use::COLOR);
    s.run_unobserved(|cmd| cmd.render_pass(&pass, || {}));
    (pass.framebuffer, target.view)
}

fn busy_framebuffer(s: &Scene) {
    destroy(s, rendered(s).0);
}

fn busy_view_in_framebuffer(s: &Scene) {
    destroy(s, rendered(s).1);
}

fn busy_command_pool(s: &Scene) {
    destroy(s, filled(s).1.pool);
}

fn busy_semaphore(s: &Scene) {
    let semaphore = s.semaphore("victim");
    s.finish(Batch::of(&[filling(s).1]).signal(semaphore, 0, Use::ANYTHING));
    destroy(s, semaphore);
}

fn signalled(s: &Scene) -> vk::Fence {
    let fence = s.fence("victim");
    s.finish(Batch::of(&[filling(s).1]).fence(fence));
    fence
}

fn busy_fence(s: &Scene) {
    destroy(s, signalled(s));
}

fn busy_event(s: &Scene) {
    let (event, stage) = (s.event("victim"), Use::ANYTHING.legacy_stage());
    s.run_unobserved(|cmd| unsafe { s.cmd_set_event(cmd.handle, event, stage) });
    destroy(s, event);
}

fn busy_query_pool(s: &Scene) {
    let query = s.timestamp_query("victim");
    s.run_unobserved(|cmd| cmd.timestamp(query));
    destroy(s, query);
}

fn busy_after_earlier_fence(s: &Scene) {
    let earlier = s.submit(s.record(|_| {}));
    let (buffer, cmd) = filling(s);
    let own = s.submit(cmd);
    s.wait(s.pick(earlier, own));
    destroy(s, buffer.handle);
}

fn busy_after_earlier_timeline_value(s: &Scene) {
    let (timeline, (buffer, cmd)) = (s.timeline("progress"), filling(s));
    s.submit_batch(Batch::of(&[]).signal(timeline, 1, Use::ANYTHING));
    s.submit_batch(Batch::of(&[cmd]).signal(timeline, 2, Use::ANYTHING));
    s.wait_timeline(timeline, s.pick(1, 2));
    destroy(s, buffer.handle);
}

/// The work is held behind a gate, so the poll says "not ready".
fn busy_after_failed_poll(s: &Scene) {
    let (gate, fence, (buffer, cmd)) = (s.timeline("gate"), s.fence("fence"), filling(s));
    s.submit_batch(Batch::of(&[cmd]).wait(gate, 1, Use::ANYTHING).fence(fence));
    assert_eq!(unsafe { s.get_fence_status(fence) }, Ok(false));
    if s.faulty {
        destroy(s, buffer.handle);
    }
    s.signal_timeline(gate, 1);
    s.wait(fence);
}

fn busy_command_buffer_freed(s: &Scene) {
    let cmd = filled(s).1;
    unsafe { s.free_command_buffers(cmd.pool, &[cmd.handle]) }; // guilty
}

fn busy_command_buffer_reset(s: &Scene) {
    let cmd = filled(s).1;
    unsafe { s.reset_command_buffer(cmd.handle, Default::default()) }.unwrap(); // guilty
}

fn busy_command_buffer_rerecorded(s: &Scene) {
    filled(s).1.record(|_| {}); // guilty
}

fn busy_command_pool_reset(s: &Scene) {
    let cmd = filled(s).1;
    unsafe { s.reset_command_pool(cmd.pool, Default::default()) }.unwrap(); // guilty
}

fn busy_descriptor_pool_reset(s: &Scene) {
    let pool = sampled(s).pool;
    unsafe { s.reset_descriptor_pool(pool, Default::default()) }.unwrap(); // guilty
}

fn busy_fence_reset(s: &Scene) {
    let fence = signalled(s);
    unsafe { s.reset_fences(&[fence]) }.unwrap(); // guilty
}
