//! Hazards between submissions and with the swapchain, and `semaphore-reuse`.

use ash::vk;

use crate::scene::Scene;
use crate::support::{Batch, Cmd, Use};

scenarios! { Pair:
    raw_across_command_buffers,
    raw_across_submits,
    waw_resubmitted,
    semaphore_wait_stage_too_late,
    legacy_semaphore_wait_stage_too_late,
    timeline_signal_stage_too_early,
    timeline_value_too_low,
    war_transition_before_acquire,
    raw_present_before_rendered,
    present_semaphore_signalled_again,
}

/// One command buffer that fills a buffer, and one that copies it after `preamble`.
fn writer_and_reader<'a>(s: &'a Scene, preamble: impl FnOnce(Cmd)) -> [Cmd<'a>; 2] {
    let buffer = s.zeros("victim");
    let reader = s.record(|cmd| {
        preamble(cmd);
        cmd.copy(buffer, s.scratch()); // guilty
    });
    [s.record(|cmd| cmd.fill(buffer, 1)), reader]
}

fn raw_across_command_buffers(s: &Scene) {
    s.submit_batch(Batch::of(&writer_and_reader(s, |cmd| {
        s.order(cmd, Use::COPY_DST, Use::COPY_SRC)
    })));
}

fn raw_across_submits(s: &Scene) {
    let [writer, reader] = writer_and_reader(s, |_| {});
    let fence = s.submit(writer);
    if !s.faulty {
        s.wait(fence);
    }
    s.submit(reader);
}

fn waw_resubmitted(s: &Scene) {
    let buffer = s.zeros("victim");
    let info =
        vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::SIMULTANEOUS_USE);
    let cmd = s.primary("repeated").record_with(&info, |cmd| {
        s.order(cmd, Use::COPY_DST, Use::COPY_DST);
        cmd.fill(buffer, 1); // guilty
    });
    s.submit(cmd);
    s.submit(cmd);
}

fn through_semaphore(s: &Scene, submit: impl Fn(Batch)) {
    let ([writer, reader], semaphore) = (writer_and_reader(s, |_| {}), s.semaphore("written"));
    submit(Batch::of(&[writer]).signal(semaphore, 0, Use::ANYTHING));
    submit(Batch::of(&[reader]).wait(semaphore, 0, s.pick(Use::COLOR, Use::COPY_SRC)));
}

fn semaphore_wait_stage_too_late(s: &Scene) {
    through_semaphore(s, |batch| s.submit_batch(batch));
}

fn legacy_semaphore_wait_stage_too_late(s: &Scene) {
    through_semaphore(s, |batch| s.legacy_submit(batch));
}

/// The writer takes the timeline from 1 to 2.
fn through_timeline(s: &Scene, signalled_after: Use, awaited: u64) {
    let ([writer, reader], timeline) = (writer_and_reader(s, |_| {}), s.timeline("progress"));
    s.signal_timeline(timeline, 1);
    s.submit_batch(Batch::of(&[writer]).signal(timeline, 2, signalled_after));
    s.submit_batch(Batch::of(&[reader]).wait(timeline, awaited, Use::COPY_SRC));
}

fn timeline_signal_stage_too_early(s: &Scene) {
    through_timeline(s, s.pick(Use::COMPUTE_WRITE, Use::COPY_DST), 2);
}

fn timeline_value_too_low(s: &Scene) {
    through_timeline(s, Use::ANYTHING, s.pick(1, 2));
}

/// A frame whose first barrier starts from `start`, and whose present waits only if `awaited`.
fn frame(s: &Scene, start: Use, awaited: bool) {
    s.require_swapchain();
    let (screen, image) = (&s.screen, s.screen.acquire());
    let cmd = s.record(|cmd| {
        cmd.transition(image, start, Use::COPY_DST); // guilty
        cmd.clear(image);
        cmd.transition(image, Use::COPY_DST, Use::PRESENT);
    });
    let drawing = Batch::of(&[cmd]).wait(screen.acquired, 0, Use::COPY_DST).fence(screen.fence);
    if awaited {
        s.submit_batch(drawing.signal(screen.rendered(), 0, Use::ANYTHING));
    } else {
        s.submit_batch(Batch::of(&[]).signal(screen.rendered(), 0, Use::ANYTHING));
        s.submit_batch(drawing);
    }
    screen.present(screen.rendered()); // guilty
    screen.wait_for_frame();
}

/// Chains with the wait for the acquired image, which holds back transfers only.
const AFTER_ACQUIRE: Use = Use::COPY_DST.without_access().discarded();

fn war_transition_before_acquire(s: &Scene) {
    frame(s, s.pick(Use::NOTHING, AFTER_ACQUIRE), true);
}

fn raw_present_before_rendered(s: &Scene) {
    frame(s, AFTER_ACQUIRE, !s.faulty);
}

/// The frame's fence has been waited for, but that says nothing of its present.
fn present_semaphore_signalled_again(s: &Scene) {
    frame(s, AFTER_ACQUIRE, true);
    let semaphore = s.pick(s.screen.rendered(), s.semaphore("another"));
    s.submit_batch(Batch::of(&[]).signal(semaphore, 0, Use::ANYTHING)); // guilty
    s.submit_batch(Batch::of(&[]).wait(semaphore, 0, Use::ANYTHING));
}
