//! Programs with one mistake each, which [`Scene::faulty`] switches on.
//!
//! The comment `// guilty` marks the call that the finding must point at: the innermost line
//! in this folder that the call passes through.

mod discard;
mod in_flight;
mod use_after_destroy;

use std::time::{Duration, Instant};

use ash::vk::Handle;

use crate::scene::Scene;
use crate::support::{Batch, Cmd, Use};

pub const GROUPS: &[&[crate::Scenario]] =
    &[discard::SCENARIOS, use_after_destroy::SCENARIOS, in_flight::SCENARIOS];

impl Scene<'_> {
    /// The state an image is in, but with the layout mistaken for `UNDEFINED`.
    fn losing(&self, state: Use) -> Use {
        self.pick(state.discarded(), state)
    }

    /// Destroys an object too early, or leaves it to the end of the frame.
    fn destroy_early(&self, object: impl Handle + Copy) {
        if self.faulty {
            self.destroy(object);
        }
    }

    /// Waits for submitted work, but when faulty does so without asking Vulkan: the work is still
    /// in flight by the rules, yet the mistake that follows cannot crash the driver.
    fn finish(&self, batch: Batch) {
        self.submit_batch(batch);
        if !self.faulty {
            return self.wait_queue_idle();
        }
        let flag = self.buffer_with("finished", &[0]);
        let raise = self.record(|cmd| cmd.fill(flag, 1));
        self.submit_batch(Batch::of(&[raise]));
        let deadline = Instant::now() + Duration::from_secs(5);
        while unsafe { flag.mapped.read_volatile() } == 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Records commands and hands them to [`Self::finish`].
    fn run_unobserved(&self, body: impl FnOnce(Cmd)) -> Cmd<'_> {
        let cmd = self.record(body);
        self.finish(Batch::of(&[cmd]));
        cmd
    }
}
