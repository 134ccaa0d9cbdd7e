//! Programs with one mistake each, which [`Scene::faulty`] switches on.
//!
//! The comment `// guilty` marks the call that the finding must point at: the innermost line
//! in this folder that the call passes through.

mod barrier_flaws;
mod buffer_hazards;
mod discard;
mod host_writes;
mod image_hazards;
mod in_flight;
mod layouts;
mod leaks;
mod ownership;
mod shader_hazards;
mod submission_hazards;
mod uninitialized;
mod use_after_destroy;

use ash::vk::Handle;

use crate::scene::Scene;
use crate::support::{Batch, Buffer, Cmd, Use};

pub const GROUPS: &[&[crate::Scenario]] = &[
    discard::SCENARIOS,
    use_after_destroy::SCENARIOS,
    in_flight::SCENARIOS,
    leaks::SCENARIOS,
    uninitialized::SCENARIOS,
    layouts::SCENARIOS,
    buffer_hazards::SCENARIOS,
    barrier_flaws::SCENARIOS,
    shader_hazards::SCENARIOS,
    image_hazards::SCENARIOS,
    submission_hazards::SCENARIOS,
    ownership::SCENARIOS,
    host_writes::SCENARIOS,
];

impl Scene<'_> {
    /// The state an image is in, but with the layout mistaken for `UNDEFINED`.
    fn losing(&self, state: Use) -> Use {
        self.pick(state.discarded(), state)
    }

    /// A barrier that the faulty program forgets.
    fn order(&self, cmd: Cmd, from: Use, to: Use) {
        if !self.faulty {
            cmd.barrier(from, to);
        }
    }

    /// Fills a buffer, and has `read` use it as `usage` says, with or without a barrier.
    fn fill_then(&self, usage: Use, read: impl FnOnce(Cmd, Buffer)) {
        let buffer = self.zeros("victim");
        self.run(|cmd| {
            cmd.fill(buffer, 0);
            self.order(cmd, Use::COPY_DST, usage);
            read(cmd, buffer);
        });
    }

    /// Destroys an object too early, or leaves it to the end of the frame.
    fn destroy_early(&self, object: impl Handle + Copy) {
        if self.faulty {
            self.destroy(object);
        }
    }

    /// Waits for submitted work, but when faulty does so in a way that does not count: the work is
    /// still in flight by the rules, yet the mistake that follows cannot crash the driver.
    fn finish(&self, batch: Batch) {
        self.submit_batch(batch);
        if !self.faulty {
            return self.wait_queue_idle();
        }
        // Lavapipe runs one command buffer after another, and no layer sees this memory being read.
        let (buffer, flag) = self.imported_buffer().unwrap();
        self.submit_batch(Batch::of(&[self.record(|cmd| cmd.fill(buffer.slice(0, 4), 1))]));
        self.poll(|| unsafe { flag.read_volatile() } == 1);
    }

    /// Records commands and hands them to [`Self::finish`].
    fn run_unobserved(&self, body: impl FnOnce(Cmd)) -> Cmd<'_> {
        let cmd = self.record(body);
        self.finish(Batch::of(&[cmd]));
        cmd
    }
}
