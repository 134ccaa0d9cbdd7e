//! One thread's way into the ledger, which also keeps its producer on the file of the open range.

use super::recordings::Shared;
use super::trimmer::State;
use super::{Call, Trimmer};
use crate::capture::{Kind, Producer};
use crate::codec::{Id, Reader};
use crate::finding::Position;
use crate::format::MetaKind;
use crate::format::annotation::Annotation;
use crate::schema::Timing;
use parking_lot::MutexGuard;
use std::sync::Arc;

pub struct Tap {
    trimmer: Arc<Trimmer>,
    /// The epoch that the thread's producer belongs to.
    epoch: u64,
    /// The command buffers that it recorded into lately, the latest first.
    recent: [Option<(Id, Shared)>; 4],
}

impl Tap {
    pub fn new(trimmer: Arc<Trimmer>) -> Self {
        Self { trimmer, epoch: 0, recent: Default::default() }
    }

    /// Takes in the thread's next call, which is at `next`. Afterwards `producer` is where it goes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn call(&mut self, call: Call, next: Position, producer: &mut Option<Producer>) {
        if call.command.timing != Timing::Recorded {
            return self.catch_up(next, producer).observe(call);
        }
        let id = Reader::new(call.payload).read().unwrap_or_default();
        loop {
            if let Some((_, recording)) = self.recent.iter().flatten().find(|it| it.0 == id) {
                let mut recording = recording.lock();
                if self.trimmer.epoch() == self.epoch {
                    return recording.push(call);
                }
            }
            if !self.recall(id, next, producer) {
                return;
            }
        }
    }

    /// Puts a command buffer among the recent ones, if the ledger has it.
    #[cold]
    fn recall(&mut self, id: Id, next: Position, producer: &mut Option<Producer>) -> bool {
        let Some(recording) = self.catch_up(next, producer).ledger.recordings.get(id) else {
            return false;
        };
        self.recent.rotate_right(1);
        self.recent[0] = Some((id, recording));
        true
    }

    /// Comes before any block that is not a call.
    pub fn block(&mut self, next: Position, producer: &mut Option<Producer>) {
        if self.trimmer.epoch() != self.epoch {
            drop(self.catch_up(next, producer));
        }
    }

    pub fn meta(&self, kind: MetaKind, fields: &[u8]) {
        self.trimmer.state().ledger.objects.meta(kind, fields);
    }

    /// Waits for a snapshot that is being taken.
    #[inline(never)]
    fn catch_up(
        &mut self,
        next: Position,
        producer: &mut Option<Producer>,
    ) -> MutexGuard<'_, State> {
        let state = self.trimmer.state();
        if std::mem::replace(&mut self.epoch, self.trimmer.epoch()) != self.epoch {
            *producer = state.open_stream().map(|stream| stream.producer());
            if let Some(producer) = producer.as_mut().filter(|_| next.ordinal > 0) {
                let mut block = Vec::new();
                Annotation::Resumed(next).write(&mut block);
                producer.follow(Kind::Other, 0, [], &block);
            }
        }
        state
    }
}
