//! What the layer keeps for each of the application's threads.
//!
//! It hangs on the system's hook instead of a `thread_local!` destructor, because programs call Vulkan
//! from their own thread-local and static destructors, after Rust's have run.

use super::recorder::Recorder;
use super::route::{self, Route};
use super::session::{self, Session};
use crate::platform::ThreadExit;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

#[derive(Default)]
pub struct Thread {
    generation: u64,
    /// The routes that it used lately, by dispatch key, the latest first.
    routes: [Option<(usize, Arc<Route>)>; 8],
    recorder: Option<Recorder>,
}

thread_local! {
    static CURRENT: Cell<*const RefCell<Thread>> = const { Cell::new(std::ptr::null()) };
}

#[cold]
fn create() -> *const RefCell<Thread> {
    unsafe extern "C" fn destroy(thread: *mut std::ffi::c_void) {
        CURRENT.set(std::ptr::null());
        // SAFETY: it is the box made below, and its thread is past every call.
        session::contain(|| drop(unsafe { Box::from_raw(thread.cast::<RefCell<Thread>>()) }));
    }
    static EXIT: ThreadExit = ThreadExit::new(destroy);
    let thread = Box::into_raw(Box::<RefCell<Thread>>::default());
    // SAFETY: `destroy` takes such a box.
    unsafe { EXIT.arm(thread.cast()) };
    CURRENT.set(thread);
    thread
}

/// `None` when the layer is already at work on this thread, as in a callback from beneath it.
#[inline(always)]
pub fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let current = CURRENT.get();
    // SAFETY: it lives until this thread ends, and no other thread has the pointer.
    let thread = unsafe { &*if current.is_null() { create() } else { current } };
    thread.try_borrow_mut().ok().map(|mut thread| work(&mut thread))
}

impl Thread {
    /// The route for a dispatch key and, if its calls are recorded, this thread's recorder.
    #[inline(always)]
    pub fn enter(&mut self, key: usize) -> Option<(&Arc<Route>, Option<&mut Recorder>)> {
        if self.generation != route::generation() {
            self.forget();
        }
        if self.routes[0].as_ref().is_none_or(|latest| latest.0 != key) {
            self.switch_to(key);
        }
        let (_, route) = self.routes[0].as_ref()?;
        Some((
            route,
            route.live_session().and_then(|session| recorder_for(&mut self.recorder, session)),
        ))
    }

    pub fn recorder(&mut self, session: &Arc<Session>) -> Option<&mut Recorder> {
        recorder_for(&mut self.recorder, session)
    }

    #[cold]
    fn forget(&mut self) {
        self.generation = route::generation();
        self.routes = Default::default();
        self.recorder.iter_mut().for_each(Recorder::forget_unloaded_code);
    }

    #[inline(never)]
    fn switch_to(&mut self, key: usize) {
        let known = self.routes.iter().position(|it| it.as_ref().is_some_and(|it| it.0 == key));
        let at = known.unwrap_or(self.routes.len() - 1);
        self.routes[..=at].rotate_right(1);
        if known.is_none() {
            self.routes[0] = route::find(key).map(|route| (key, route));
        }
    }

    fn retire_recorder(recorder: Option<Recorder>) {
        // After a fork, its locks may be held by threads that do not exist here.
        if let Some(foreign) = recorder.filter(|recorder| !recorder.session.is_in_own_process()) {
            std::mem::forget(foreign);
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        Self::retire_recorder(self.recorder.take());
    }
}

#[inline(always)]
fn recorder_for<'a>(
    slot: &'a mut Option<Recorder>,
    session: &Arc<Session>,
) -> Option<&'a mut Recorder> {
    if !slot.as_ref().is_some_and(|recorder| Arc::ptr_eq(&recorder.session, session)) {
        Thread::retire_recorder(slot.take());
        *slot = session.insist(|_| Recorder::new(session.clone()));
    }
    slot.as_mut()
}
