//! A call on its way through the layer.

use super::route::Route;
use crate::codec::encode::c_array;
use crate::schema::{Command, Op};

/// Calls a function of the next layer with arguments from 64-bit slots, and returns its result's bits.
pub type Forward = unsafe fn(next: *const (), slots: *const u64) -> u64;

#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub command: &'static Command,
    /// One for each parameter, zero-extended.
    pub slots: &'a [u64],
    pub route: &'a Route,
}

impl<'a> Invocation<'a> {
    /// The same call, whose command is the one at `N`, for the compiler to specialise on.
    #[inline(always)]
    pub fn known<const N: usize>(self) -> Self {
        Self { command: self.command.known::<N>(), ..self }
    }

    #[inline(always)]
    pub fn op(self) -> Op {
        self.command.op
    }

    pub fn pointer<T>(self, position: usize) -> *mut T {
        self.slots[position] as usize as *mut T
    }

    /// # Safety
    /// The parameter points to a `T`.
    pub unsafe fn get<T>(self, position: usize) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { &*self.pointer(position) }
    }

    /// # Safety
    /// The parameter is a count, and the next one points to that many `T`s.
    pub unsafe fn array<T>(self, count_position: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { c_array(self.pointer(count_position + 1), self.slots[count_position] as u32) }
    }

    /// Whether the bits that the driver returned are an error code.
    #[inline(always)]
    pub fn failed(self, result: u64) -> bool {
        self.command.returns_vk_result() && (result as i32) < 0
    }
}
