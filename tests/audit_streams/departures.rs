//! The streams on which the auditor and Khronos synchronisation validation differ, one of each class.

use crate::model::Departure::{self, *};
use crate::model::{Barrier, Model, Op, Use};
use crate::player::finds_hazard;
use crate::stream::Stream;
use ash::vk::{AccessFlags2 as Access, PipelineStageFlags2 as Stage};

const COMPUTE: Stage = Stage::COMPUTE_SHADER;
const WRITE: Op = Op::Access(Use::CopyWrite, 0..1);
const SHADER_READ: Op = Op::Access(Use::ShaderRead, 0..1);
const SHADER_WRITE: Op = Op::Access(Use::ShaderWrite, 0..1);

/// From copies to compute shaders.
fn barrier(from: Access, to: Access) -> Op {
    Op::Barriers(vec![Barrier { from: (Stage::COPY, from), to: (COMPUTE, to), cells: None }])
}

/// The submit at `position`, with a signal that the next batch waits for.
fn semaphore(position: usize, signal: Stage, wait: Stage) -> Op {
    Op::Submit { signal, queue: 0, wait: Some((position, wait)) }
}

/// `ops` end in a hazard just if `is_hazard`, and the departure reverses that.
#[track_caller]
fn settle(departure: Departure, is_hazard: bool, ops: &[Op]) {
    assert_eq!(finds_hazard(&mut Stream::default(), ops), is_hazard);
    assert_eq!(Model { ops, departures: &[] }.ends_in_hazard(), is_hazard);
    assert_eq!(Model { ops, departures: &[departure] }.ends_in_hazard(), !is_hazard);
}

/// "Location-Ordered" has a visibility operation only where the second access is a read.
#[test]
fn a_write_need_not_be_visible_to_the_next_write() {
    let available = barrier(Access::TRANSFER_WRITE, Access::NONE);
    settle(WritesNeedVisibility, false, &[WRITE, available, SHADER_WRITE]);
}

/// A barrier's first scope holds all that is earlier in submission order.
#[test]
fn a_barrier_in_a_secondary_covers_earlier_primaries() {
    let [primary, secondary] = [false, true].map(|is_secondary| Op::Split { is_secondary });
    let barrier = barrier(Access::TRANSFER_WRITE, Access::SHADER_STORAGE_READ);
    settle(
        SecondariesMissEarlierPrimaries,
        false,
        &[WRITE, primary, secondary, barrier, SHADER_READ],
    );
}

/// Any two dependencies chain, and a signal's first access scope holds every access of the device.
#[test]
fn a_barrier_chains_into_a_signal() {
    let ops =
        [WRITE, barrier(Access::NONE, Access::NONE), semaphore(2, COMPUTE, COMPUTE), SHADER_READ];
    settle(BarriersDoNotChainIntoSignals, false, &ops);
}

/// A signal's first scope holds the signals that are earlier in "signal operation order".
#[test]
fn a_signal_covers_earlier_signals() {
    let earlier = Op::Submit { signal: Stage::COPY, queue: 0, wait: None };
    let ops = [WRITE, earlier, semaphore(2, COMPUTE, COMPUTE), SHADER_READ];
    settle(SignalsDoNotCoverEarlierSignals, false, &ops);
}

/// A wait's second access scope holds every access of the device.
#[test]
fn a_wait_reveals_writes_to_whatever_is_chained_to_it() {
    let ops = [
        WRITE,
        semaphore(1, Stage::COPY, Stage::COPY),
        barrier(Access::NONE, Access::NONE),
        SHADER_READ,
    ];
    settle(WaitsRevealOnlyToTheirOwnStages, false, &ops);
}

/// Neither has a dependency on the other, which "Data Race" forbids.
#[test]
fn two_dispatches_race_for_one_word() {
    settle(ShaderWritesDoNotRace, true, &[SHADER_WRITE, SHADER_WRITE]);
}

/// A read needs an execution dependency, whichever command buffer it is in.
#[test]
fn a_read_outlasts_its_command_buffer() {
    let next = Op::Split { is_secondary: false };
    let from = (Stage::COPY, Access::TRANSFER_WRITE);
    let to = (Stage::ALL_COMMANDS, Access::MEMORY_READ | Access::MEMORY_WRITE);
    let barrier = Op::Barriers(vec![Barrier { from, to, cells: None }]);
    settle(
        ReadsOfOlderWritesAreLost,
        true,
        &[WRITE, barrier, next.clone(), SHADER_READ, next, WRITE],
    );
}

/// The visibility operation must happen before the read. Here all three agree.
#[test]
fn a_wait_reveals_nothing_to_stages_that_it_does_not_hold_back() {
    let available = barrier(Access::TRANSFER_WRITE, Access::NONE);
    let ops = [WRITE, available, semaphore(2, Stage::COPY, Stage::COPY), SHADER_READ];
    assert!(finds_hazard(&mut Stream::default(), &ops));
}

/// Visibility is to one kind of access, so a read does not pass it on. Validation lets it.
#[test]
fn a_read_reveals_nothing_to_later_reads() {
    let to = (Stage::COPY, Access::TRANSFER_READ);
    let visible =
        Op::Barriers(vec![Barrier { from: (to.0, Access::TRANSFER_WRITE), to, cells: None }]);
    let ordered = barrier(Access::NONE, Access::NONE);
    let ops = [WRITE, visible, Op::Access(Use::CopyRead, 0..1), ordered, SHADER_READ];
    assert!(finds_hazard(&mut Stream::default(), &ops));
}

/// Any signal of the value or a greater one may end a wait. Validation takes the last.
#[test]
fn a_wait_for_an_old_value_covers_no_later_signal() {
    let all = Stage::ALL_COMMANDS;
    let ops = [
        semaphore(0, all, all),
        WRITE,
        semaphore(2, all, Stage::COPY),
        semaphore(0, all, all),
        SHADER_READ,
    ];
    assert!(finds_hazard(&mut Stream::default(), &ops));
}
