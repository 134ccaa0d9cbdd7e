//! Hazards despite a barrier or event, which comes close but lacks something.

use ash::vk;

use crate::scene::Scene;
use crate::support::{Buffer, Cmd, Use};

scenarios! { Pair:
    barrier_lacks_source_stage,
    barrier_lacks_source_access,
    barrier_lacks_target_stage,
    barrier_lacks_target_access,
    legacy_barrier_lacks_access,
    barrier_on_another_buffer,
    barrier_on_too_few_bytes,
    barrier_chain_broken,
    event_lacks_access,
    legacy_event_set_too_early,
}

/// Fills a buffer and copies it, with `synchronise` in between.
fn around(s: &Scene, synchronise: impl FnOnce(Cmd, Buffer)) {
    let buffer = s.zeros("victim");
    s.run(|cmd| {
        cmd.fill(buffer, 1);
        synchronise(cmd, buffer);
        cmd.copy(buffer, s.scratch()); // guilty
    });
}

fn barrier_lacks_source_stage(s: &Scene) {
    around(s, |cmd, _| cmd.barrier(s.pick(Use::COMPUTE_WRITE, Use::COPY_DST), Use::COPY_SRC));
}

fn barrier_lacks_source_access(s: &Scene) {
    around(s, |cmd, _| cmd.barrier(s.pick(Use::COPY_SRC, Use::COPY_DST), Use::COPY_SRC));
}

fn barrier_lacks_target_stage(s: &Scene) {
    around(s, |cmd, _| cmd.barrier(Use::COPY_DST, s.pick(Use::COMPUTE_READ, Use::COPY_SRC)));
}

fn barrier_lacks_target_access(s: &Scene) {
    around(s, |cmd, _| cmd.barrier(Use::COPY_DST, s.pick(Use::COPY_DST, Use::COPY_SRC)));
}

fn legacy_barrier_lacks_access(s: &Scene) {
    let to = s.pick(Use::COPY_SRC.without_access(), Use::COPY_SRC);
    around(s, |cmd, _| cmd.legacy_barrier(Use::COPY_DST, to));
}

fn barrier_on_another_buffer(s: &Scene) {
    around(s, |cmd, buffer| {
        cmd.buffer_barrier(s.pick(s.scratch(), buffer), Use::COPY_DST, Use::COPY_SRC)
    });
}

fn barrier_on_too_few_bytes(s: &Scene) {
    around(s, |cmd, buffer| {
        cmd.buffer_barrier(s.pick(buffer.slice(0, 256), buffer), Use::COPY_DST, Use::COPY_SRC)
    });
}

/// One barrier makes the write available and the next makes it visible, if they share a stage.
fn barrier_chain_broken(s: &Scene) {
    let link = Use::COMPUTE_READ.without_access();
    around(s, |cmd, _| {
        cmd.barrier(Use::COPY_DST, link);
        cmd.barrier(s.pick(Use::COLOR.without_access(), link), Use::COPY_SRC);
    });
}

fn event_lacks_access(s: &Scene) {
    let barriers = [Use::COPY_DST.before(s.pick(Use::COPY_DST, Use::COPY_SRC))];
    around(s, |cmd, _| cmd.split_barrier(vk::DependencyInfo::default().memory_barriers(&barriers)));
}

fn legacy_event_set_too_early(s: &Scene) {
    let (event, stage) = (s.event("filled"), Use::COPY_DST.legacy_stage());
    let barriers = [Use::COPY_DST.legacy_before(Use::COPY_SRC)];
    around(s, |cmd, buffer| unsafe {
        s.cmd_set_event(cmd.handle, event, stage);
        if s.faulty {
            cmd.barrier(Use::COPY_DST, Use::COPY_DST);
            cmd.fill(buffer, 2);
        }
        s.cmd_wait_events(cmd.handle, &[event], stage, stage, &barriers, &[], &[]);
    });
}
