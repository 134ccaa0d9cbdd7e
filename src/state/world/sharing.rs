//! Says how a submit's shared signals can be kept behind its results.

use super::World;
use super::queue::Point;
use crate::codec::Id;
use crate::state::Env;
use crate::state::fault::Unchecked;

#[derive(Clone, Copy, PartialEq)]
pub enum SharedKind {
    Timeline,
    Binary,
    Fence,
}

#[derive(Default)]
pub struct Sharing {
    /// What the submit in hand signals.
    pub signals: Vec<(Id, SharedKind, Point)>,
    /// Work has waited for a timeline value that something out of sight must signal. Nothing says
    /// when that happens, so no later work is sure to end either.
    pub has_waited_unseen: bool,
    /// Binary semaphores whose batch is parked.
    parked: Vec<(Id, Point)>,
}

impl World {
    /// Ends a submit whose last batch is `last`.
    pub(super) fn share_signals(&mut self, last: Point, env: &mut Env) {
        if self.sharing.signals.is_empty() {
            return;
        }
        let is_prompt = self.queue(last.queue).executed == last.serial
            && self.gates.is_empty()
            && !self.sharing.has_waited_unseen;
        for (id, kind, point) in self.sharing.signals.drain(..) {
            if is_prompt && kind != SharedKind::Timeline {
                self.output.shared.are_prompt = true;
                continue;
            }
            self.output.shared.late.push(id);
            if kind == SharedKind::Binary {
                self.sharing.parked.push((id, point));
            }
        }
        self.note_awaitable();
        self.unchecked.add(Unchecked::ExternalSync, 1);
        self.presume_complete(last.queue, env);
    }

    /// A binary semaphore may be waited for once all that its signal depends on is submitted.
    #[inline]
    pub(super) fn note_awaitable(&mut self) {
        let has_executed =
            |it: &mut (Id, Point)| self.queues[usize::from(it.1.queue)].executed >= it.1.serial;
        let executed = self.sharing.parked.extract_if(.., has_executed);
        self.output.shared.awaitable.extend(executed.map(|it| it.0));
    }
}
