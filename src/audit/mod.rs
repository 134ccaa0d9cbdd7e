//! One auditor for live calls and for files. It reads encoded bytes and does no I/O.
//!
//! A file's reader calls [`Auditor::enter`] and then [`Auditor::leave`] for each call in turn. The
//! layer calls them from many threads, by the command's [`Timing`](crate::schema::Timing):
//!
//! | Timing | `enter` | `leave` |
//! |---|---|---|
//! | `Recorded` | before the driver, unordered | never |
//! | `Before` | before the driver, in stream order; the result reads as success | only if the call failed, in stream order |
//! | `After` | before the driver, unordered; outputs are unfilled | after the driver, in stream order |
//!
//! "In stream order" means under the one lock that numbers the calls. So `enter` of an `After` call
//! only checks, `enter` never looks at results or outputs, and both sides find the same.

use crate::codec::{self, Id};
use crate::finding::{Coverage, Finding, Position};
use crate::format::annotation::{Annotation, StackId};
use crate::schema::Command;
use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub command: &'static Command,
    pub payload: &'a [u8],
    pub position: Position,
    pub frame: u64,
    /// Known only when reading a file.
    pub index: Option<u64>,
    pub stack: StackId,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Without rules, state is still tracked, for the sake of [`Effects`].
    pub rules: bool,
    /// Whether to fill in [`Effects::started`] and [`Effects::finished`].
    pub memory_effects: bool,
}

/// Names one batch of submitted work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Work(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceUse {
    /// It does read these bytes, so the host must leave them alone.
    Reads,
    /// It may write any of these bytes.
    MayWrite,
    /// It writes every one of these bytes.
    Overwrites,
}

/// What work does to host-visible memory, through buffers and linear images.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceAccess {
    pub work: Work,
    pub memory: Id,
    /// From the start of the allocation.
    pub bytes: Range<u64>,
    pub kind: DeviceUse,
}

/// What a call led to. The caller empties it.
#[derive(Debug, Default)]
pub struct Effects {
    /// Findings at their first occurrence.
    pub findings: Vec<Finding>,
    /// Reported at the submit. The application sees the GPU's results only in bytes listed here, so
    /// no write may be missing.
    pub started: Vec<DeviceAccess>,
    /// Work that the application has now seen complete.
    pub finished: Vec<Work>,
}

/// One thread's caches and output.
#[derive(Default)]
pub struct Context {
    pub effects: Effects,
}

pub struct Auditor {}

impl Auditor {
    pub fn new(_: Options) -> Self {
        Self {}
    }

    pub fn enter(&self, _: &mut Context, _: &Call) -> codec::Result<()> {
        Ok(())
    }

    pub fn leave(&self, _: &mut Context, _: &Call) -> codec::Result<()> {
        Ok(())
    }

    /// Takes in an annotation, in stream order.
    pub fn annotate(&self, _: &mut Context, _: &Annotation) {}

    /// Every finding so far, with its count.
    pub fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }

    pub fn coverage(&self) -> Coverage {
        Coverage::default()
    }
}
