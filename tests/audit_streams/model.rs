//! Random command streams, and a slow, obvious model of Vulkan's dependency rules to judge them by.
//!
//! Memory is a few cells: the words of one buffer, then the layers of one image. The model keeps every
//! operation, and searches all chains of dependencies between each pair of accesses to a cell.

use Departure::*;
use ash::vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stage};
use std::ops::Range;

pub const WORDS: u32 = 3;
pub const LAYERS: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    CopyRead,
    CopyWrite,
    /// Of the image only.
    Clear,
    /// The rest are of one word of the buffer.
    ShaderRead,
    ShaderWrite,
}

#[derive(Clone, Debug)]
pub struct Barrier {
    pub from: (Stage, Access),
    pub to: (Stage, Access),
    /// `None` for all memory.
    pub cells: Option<Range<u32>>,
}

#[derive(Clone, Debug)]
pub enum Op {
    Access(Use, Range<u32>),
    /// In one call.
    Barriers(Vec<Barrier>),
    /// Of one layer.
    Transition(Barrier),
    /// Goes on in a new command buffer, which may be a secondary.
    Split {
        is_secondary: bool,
    },
    /// Ends the batch with a signal. The next starts on `queue`, and may wait for the signal at a position.
    Submit {
        signal: Stage,
        queue: usize,
        wait: Option<(usize, Stage)>,
    },
}

impl Use {
    fn scope(self) -> (Stage, Access) {
        match self {
            Self::CopyRead => (Stage::COPY, Access::TRANSFER_READ),
            Self::CopyWrite => (Stage::COPY, Access::TRANSFER_WRITE),
            Self::Clear => (Stage::CLEAR, Access::TRANSFER_WRITE),
            Self::ShaderRead => (Stage::COMPUTE_SHADER, Access::SHADER_STORAGE_READ),
            Self::ShaderWrite => (Stage::COMPUTE_SHADER, Access::SHADER_STORAGE_WRITE),
        }
    }

    fn writes(self) -> bool {
        !matches!(self, Self::CopyRead | Self::ShaderRead)
    }
}

const STAGES: [Stage; 3] = [Stage::COPY, Stage::CLEAR, Stage::COMPUTE_SHADER];

fn has_stage(mask: Stage, stage: Stage) -> bool {
    mask.intersects(stage | Stage::ALL_COMMANDS)
        || mask.contains(Stage::ALL_TRANSFER) && stage != Stage::COMPUTE_SHADER
}

fn has_use((stages, accesses): (Stage, Access), usage: Use) -> bool {
    let umbrella = if usage.writes() { Access::MEMORY_WRITE } else { Access::MEMORY_READ };
    has_stage(stages, usage.scope().0) && accesses.intersects(usage.scope().1 | umbrella)
}

/// Whether a second scope and a later first scope chain. All commands include barriers themselves.
fn chains(second: Stage, first: Stage) -> bool {
    (second | first).contains(Stage::ALL_COMMANDS)
        || STAGES.iter().any(|it| has_stage(second, *it) && has_stage(first, *it))
}

/// An access or transition, or one of the dependencies that lead on from it.
#[derive(Clone, Copy)]
struct Reached {
    position: usize,
    queue: usize,
    stages: Stage,
    is_available: bool,
    visible: (Stage, Access),
    /// It is a semaphore's wait, which makes a write visible to every access, or chained to one.
    follows_wait: bool,
}

/// A way in which Khronos synchronisation validation 1.4.341 differs from the spec.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Departure {
    WritesNeedVisibility,
    SecondariesMissEarlierPrimaries,
    BarriersDoNotChainIntoSignals,
    SignalsDoNotCoverEarlierSignals,
    WaitsRevealOnlyToTheirOwnStages,
    ShaderWritesDoNotRace,
    ReadsOfOlderWritesAreLost,
}

pub struct Model<'a> {
    pub ops: &'a [Op],
    /// Without any, it follows the spec.
    pub departures: &'a [Departure],
}

impl Model<'_> {
    fn departs(&self, departure: Departure) -> bool {
        self.departures.contains(&departure)
    }

    fn queue(&self, position: usize) -> usize {
        let mut earlier = self.ops[..position].iter().rev();
        earlier
            .find_map(|op| if let Op::Submit { queue, .. } = op { Some(*queue) } else { None })
            .unwrap_or(0)
    }

    /// Whether `second` is in a secondary, and its primary is a later one than that of `first`.
    fn is_in_later_secondary(&self, first: usize, second: usize) -> bool {
        let (mut is_inside, mut primary) = (false, 0);
        for (position, op) in self.ops[..second].iter().enumerate() {
            match *op {
                Op::Split { is_secondary } if is_secondary || is_inside => is_inside = is_secondary,
                Op::Split { .. } | Op::Submit { .. } => (is_inside, primary) = (false, position),
                _ => {}
            }
        }
        is_inside && first < primary
    }

    /// Whether the command buffer of a read holds neither the write before it nor the last operation.
    fn is_read_apart(&self, read: usize, cell: u32) -> bool {
        let splits =
            |ops: &[Op]| ops.iter().any(|op| matches!(op, Op::Split { .. } | Op::Submit { .. }));
        let is_write = |position: &usize| {
            self.touch(*position, cell).is_some_and(|it| it.is_none_or(Use::writes))
        };
        splits(&self.ops[read..])
            && (0..read).rfind(is_write).is_some_and(|write| splits(&self.ops[write..read]))
    }

    /// The use of a cell at a position: `Some(None)` for a transition.
    fn touch(&self, position: usize, cell: u32) -> Option<Option<Use>> {
        match &self.ops[position] {
            Op::Access(usage, cells) if cells.contains(&cell) => Some(Some(*usage)),
            Op::Transition(Barrier { cells: Some(cells), .. }) if cells.contains(&cell) => {
                Some(None)
            }
            _ => None,
        }
    }

    /// Every dependency that is chained to the access at `start`.
    fn reach(&self, start: usize, cell: u32) -> Vec<Reached> {
        let (home, usage) = (self.queue(start), self.touch(start, cell).flatten());
        let mut reached = Vec::new();
        if let Op::Transition(Barrier { to, .. }) = self.ops[start] {
            reached.push(Reached {
                position: start,
                queue: home,
                stages: to.0,
                is_available: true,
                visible: to,
                follows_wait: false,
            });
        }
        let mut signals = Vec::new();
        for (position, op) in self.ops.iter().enumerate().skip(start + 1) {
            let queue = self.queue(position);
            let earlier = Vec::from_iter(reached.iter().copied().filter(|it| it.queue == queue));
            let is_direct =
                |mask| queue == home && usage.is_some_and(|it| has_stage(mask, it.scope().0));
            let follows =
                |mask| is_direct(mask) || earlier.iter().any(|it| chains(it.stages, mask));
            let barriers = match op {
                _ if self.departs(SecondariesMissEarlierPrimaries)
                    && self.is_in_later_secondary(start, position) =>
                {
                    &[]
                }
                Op::Barriers(barriers) => &barriers[..],
                Op::Transition(barrier) => std::slice::from_ref(barrier),
                _ => &[],
            };
            for Barrier { from, to, cells } in barriers.iter().filter(|it| follows(it.from.0)) {
                let is_covered = cells.as_ref().is_none_or(|cells| cells.contains(&cell));
                let flushes =
                    is_covered && queue == home && usage.is_some_and(|it| has_use(*from, it));
                let is_available = flushes
                    || earlier.iter().any(|it| it.is_available && chains(it.stages, from.0));
                let visible = if is_covered && is_available { *to } else { Default::default() };
                let follows_wait = !self.departs(WaitsRevealOnlyToTheirOwnStages)
                    && earlier.iter().any(|it| it.follows_wait && chains(it.stages, from.0));
                reached.push(Reached {
                    position,
                    queue,
                    stages: to.0,
                    is_available,
                    visible,
                    follows_wait,
                });
            }
            if let Op::Submit { signal, queue: next, wait } = *op {
                // A signal follows its queue's earlier signals and waits.
                let is_implied = !self.departs(SignalsDoNotCoverEarlierSignals)
                    && (signals.iter().any(|it| self.queue(*it) == queue)
                        || earlier.iter().any(|it| it.follows_wait));
                let is_covered =
                    match self.departs(BarriersDoNotChainIntoSignals) && usage.is_some() {
                        true => is_direct(signal),
                        false => follows(signal),
                    };
                signals.extend((is_covered || is_implied).then_some(position));
                if let Some((_, stages)) = wait.filter(|it| signals.contains(&it.0)) {
                    reached.push(Reached {
                        position,
                        queue: next,
                        stages,
                        is_available: true,
                        visible: Default::default(),
                        follows_wait: true,
                    });
                }
            }
        }
        reached
    }

    fn is_ordered(&self, first: usize, second: usize, cell: u32) -> bool {
        let (queue, earlier) = (self.queue(second), self.touch(first, cell).flatten());
        let (is_write, is_home) = (earlier.is_none_or(Use::writes), self.queue(first) == queue);
        let all = Vec::from_iter(
            self.reach(first, cell)
                .into_iter()
                .filter(|it| it.position < second && it.queue == queue),
        );
        let mut sufficient = all.iter().filter(|it| it.is_available || !is_write);
        match self.ops[second] {
            Op::Transition(Barrier { from, .. }) => {
                let is_direct = earlier.is_none_or(|it| {
                    if is_write { has_use(from, it) } else { has_stage(from.0, it.scope().0) }
                });
                is_home && is_direct || sufficient.any(|it| chains(it.stages, from.0))
            }
            Op::Access(Use::ShaderWrite, _)
                if earlier == Some(Use::ShaderWrite) && self.departs(ShaderWritesDoNotRace) =>
            {
                true
            }
            Op::Access(usage, _) => {
                let is_visible = all.iter().any(|it| {
                    has_use(it.visible, usage)
                        || it.follows_wait && has_stage(it.stages, usage.scope().0)
                });
                let needs_visibility =
                    is_write && (!usage.writes() || self.departs(WritesNeedVisibility));
                sufficient.any(|it| has_stage(it.stages, usage.scope().0))
                    && (is_visible || !needs_visibility)
            }
            _ => true,
        }
    }

    /// Whether the last operation races with an earlier one.
    pub fn ends_in_hazard(&self) -> bool {
        let last = self.ops.len() - 1;
        (0..WORDS + LAYERS).any(|cell| {
            let Some(usage) = self.touch(last, cell) else { return false };
            let mut has_reads = false;
            for position in (0..last).rev() {
                let Some(earlier) = self.touch(position, cell) else { continue };
                if earlier.is_none_or(Use::writes) {
                    // A read in between has had the write made available already.
                    let is_settled = has_reads && !self.departs(WritesNeedVisibility);
                    return !(is_settled || self.is_ordered(position, last, cell));
                }
                if self.departs(ReadsOfOlderWritesAreLost) && self.is_read_apart(position, cell) {
                    continue;
                }
                has_reads |= usage.is_none_or(Use::writes);
                if has_reads && !self.is_ordered(position, last, cell) {
                    return true;
                }
            }
            false
        })
    }
}

struct Dice(fastrand::Rng);

impl Dice {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    fn stages(&mut self) -> Stage {
        self.pick(&[
            Stage::COPY,
            Stage::COPY,
            Stage::CLEAR,
            Stage::COMPUTE_SHADER,
            Stage::ALL_TRANSFER,
            Stage::ALL_COMMANDS,
            Stage::COPY | Stage::COMPUTE_SHADER,
        ])
    }

    /// With access types that its stages support.
    fn scope(&mut self) -> (Stage, Access) {
        let stages = self.stages();
        let uses = [Use::CopyRead, Use::CopyWrite, Use::Clear, Use::ShaderRead, Use::ShaderWrite];
        let supported =
            uses.iter().filter(|it| has_stage(stages, it.scope().0)).map(|it| it.scope().1);
        let kept = supported
            .chain([Access::MEMORY_READ, Access::MEMORY_WRITE])
            .filter(|_| self.0.u8(..5) < 2);
        (stages, kept.fold(Access::NONE, |all, it| all | it))
    }

    fn cells(&mut self, all: Range<u32>, is_single: bool) -> Range<u32> {
        let first = self.0.u32(all.clone());
        first..if is_single { first + 1 } else { self.0.u32(first + 1..=all.end) }
    }

    fn op(&mut self, earlier: &[Op], queues: usize) -> Op {
        let (words, layers) = (0..WORDS, WORDS..WORDS + LAYERS);
        match self.0.u8(..20) {
            0..4 => {
                Op::Access(self.pick(&[Use::CopyRead, Use::CopyWrite]), self.cells(words, false))
            }
            4..7 => {
                Op::Access(self.pick(&[Use::ShaderRead, Use::ShaderWrite]), self.cells(words, true))
            }
            7..9 => Op::Access(self.pick(&[Use::CopyRead, Use::Clear]), self.cells(layers, true)),
            9..11 => Op::Transition(Barrier {
                from: self.scope(),
                to: self.scope(),
                cells: Some(self.cells(layers, true)),
            }),
            11..17 => {
                let choices =
                    [None, None, Some(self.cells(words, false)), Some(self.cells(layers, false))];
                let chosen = Vec::from_iter((0..self.0.usize(1..3)).map(|_| self.0.usize(..4)));
                let distinct = choices.into_iter().enumerate().filter(|it| chosen.contains(&it.0));
                Op::Barriers(
                    distinct
                        .map(|(_, cells)| Barrier { from: self.scope(), to: self.scope(), cells })
                        .collect(),
                )
            }
            17..19 => Op::Split { is_secondary: self.0.bool() },
            _ => {
                let signals =
                    (0..earlier.len()).filter(|it| matches!(earlier[*it], Op::Submit { .. }));
                let signal = self.pick(&Vec::from_iter(signals.chain([earlier.len(); 2])));
                let wait = (self.0.u8(..4) > 0).then(|| (signal, self.stages()));
                Op::Submit { signal: self.stages(), queue: self.0.usize(..queues), wait }
            }
        }
    }
}

/// A stream in which only the last operation, an access or transition, may be a hazard.
pub fn random_stream(seed: u64, queues: usize, departures: &[Departure]) -> Vec<Op> {
    let (mut dice, mut ops) = (Dice(fastrand::Rng::with_seed(seed)), Vec::new());
    let length = dice.0.usize(2..32);
    loop {
        ops.push(dice.op(&ops, queues));
        if ops.len() > length && matches!(ops.last(), Some(Op::Access(..) | Op::Transition(_))) {
            return ops;
        }
        if (Model { ops: &ops, departures }).ends_in_hazard() {
            ops.pop();
        }
    }
}
