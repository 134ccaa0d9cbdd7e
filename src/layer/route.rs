//! Where the calls of one instance or device go next, found from any of its dispatchable handles.

use super::hooks::{Device, Messengers, crash};
use super::session::Session;
use crate::schema::{self, COMMANDS, Command, Level};
use ash::vk::{self as c, Handle};
use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

/// `vkGetInstanceProcAddr` or `vkGetDeviceProcAddr`, or the physical device's counterpart.
pub type ProcAddr = unsafe extern "system" fn(usize, *const std::ffi::c_char) -> *const ();

pub struct Route {
    /// The instance or the device.
    pub handle: usize,
    /// Tells its handles from equal ones of others.
    pub scope: u32,
    /// `None` when the layer only passes calls on.
    pub session: Option<Arc<Session>>,
    pub next_proc_addr: ProcAddr,
    pub kind: Kind,
    /// By a command's position; null until it is known.
    next: Box<[AtomicPtr<()>]>,
}

pub enum Kind {
    Instance {
        next_physical_proc_addr: Option<ProcAddr>,
        messengers: Messengers,
        crash: crash::Instance,
    },
    Device {
        instance: Arc<Route>,
        device: Box<Device>,
    },
}

static ROUTES: RwLock<BTreeMap<usize, Arc<Route>>> = RwLock::new(BTreeMap::new());
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Changes whenever what a thread remembers about routes or code addresses may be out of date.
#[inline]
pub fn generation() -> u64 {
    GENERATION.load(Acquire)
}

pub fn outdate_thread_caches() {
    GENERATION.fetch_add(1, Release);
}

/// The loader gives an instance or device, and all that it dispatches, one pointer as their first word.
///
/// # Safety
/// `handle` is a dispatchable handle.
#[inline]
pub unsafe fn key_of(handle: u64) -> usize {
    // SAFETY: the caller's promise.
    unsafe { *(handle as usize as *const usize) }
}

pub fn find(key: usize) -> Option<Arc<Route>> {
    ROUTES.read().get(&key).cloned()
}

impl Route {
    pub fn new(
        handle: usize,
        session: Option<Arc<Session>>,
        next_proc_addr: ProcAddr,
        kind: Kind,
    ) -> Self {
        static SCOPES: AtomicU32 = AtomicU32::new(1);
        let next = COMMANDS.iter().map(|_| AtomicPtr::default()).collect();
        let route = Self {
            handle,
            scope: SCOPES.fetch_add(1, Relaxed),
            session,
            next_proc_addr,
            kind,
            next,
        };
        if let Kind::Instance { .. } = route.kind {
            // Once the instance exists, the loader would answer with the top of the chain: us.
            for command in COMMANDS
                .iter()
                .filter(|it| matches!(it.level, Level::Instance | Level::PhysicalDevice))
            {
                route.ask(command);
            }
        }
        route
    }

    pub fn register(self) -> Arc<Self> {
        let route = Arc::new(self);
        // SAFETY: a route's handle is dispatchable.
        ROUTES.write().insert(unsafe { key_of(route.handle as u64) }, route.clone());
        outdate_thread_caches();
        route
    }

    /// Must come before the driver frees the key for another to use.
    pub fn unregister(&self) {
        // SAFETY: as above.
        ROUTES.write().remove(&unsafe { key_of(self.handle as u64) });
        outdate_thread_caches();
    }

    /// The session, unless this process is a fork of the one that it belongs to.
    #[inline]
    pub fn live_session(&self) -> Option<&Arc<Session>> {
        self.session.as_ref().filter(|session| session.is_in_own_process())
    }

    pub fn instance(&self) -> &Self {
        match &self.kind {
            Kind::Instance { .. } => self,
            Kind::Device { instance, .. } => instance,
        }
    }

    pub fn device(&self) -> Option<&Device> {
        match &self.kind {
            Kind::Instance { .. } => None,
            Kind::Device { device, .. } => Some(device),
        }
    }

    pub fn device_handle(&self) -> c::Device {
        c::Device::from_raw(self.handle as u64)
    }

    fn ask(&self, command: &Command) -> *const () {
        let name = CString::new(command.name).unwrap_or_default();
        self.learn(command, &name, self.next_proc_addr)
    }

    /// The next layer's function for a command, asking through `proc_addr` if it is not known yet.
    pub fn learn(&self, command: &Command, name: &CStr, proc_addr: ProcAddr) -> *const () {
        let slot = &self.next[usize::from(command.position)];
        if slot.load(Relaxed).is_null() {
            // SAFETY: `proc_addr` came with this handle's chain.
            slot.store(unsafe { proc_addr(self.handle, name.as_ptr()) }.cast_mut(), Relaxed);
        }
        slot.load(Relaxed)
    }

    #[inline]
    pub fn next(&self, command: &Command) -> *const () {
        let known = self.next[usize::from(command.position)].load(Relaxed);
        if known.is_null() { self.next_unlearned(command) } else { known }
    }

    /// The loader gets device functions of instance extensions through the instance.
    #[cold]
    fn next_unlearned(&self, command: &Command) -> *const () {
        let position = usize::from(command.position);
        self.next[position].store(self.instance().next[position].load(Relaxed), Relaxed);
        self.ask(command)
    }

    /// All that the next layer's `vkEnumerateDeviceExtensionProperties` lists.
    pub unsafe fn device_extensions(
        &self,
        physical: c::PhysicalDevice,
        layer: *const std::ffi::c_char,
    ) -> Result<Vec<c::ExtensionProperties>, c::Result> {
        // SAFETY: the module's contract; the list is as long as the count that goes with it.
        unsafe {
            let next = self.function::<c::PFN_vkEnumerateDeviceExtensionProperties>(
                "vkEnumerateDeviceExtensionProperties",
            );
            let (next, mut count) = (next.ok_or(c::Result::ERROR_INITIALIZATION_FAILED)?, 0);
            next(physical, layer, &mut count, std::ptr::null_mut()).result()?;
            let mut offered = vec![c::ExtensionProperties::default(); count as usize];
            next(physical, layer, &mut count, offered.as_mut_ptr()).result()?;
            offered.truncate(count as usize);
            Ok(offered)
        }
    }

    /// The next layer's function, for a call of our own.
    ///
    /// # Safety
    /// `F` is that command's function type.
    pub unsafe fn function<F>(&self, name: &str) -> Option<F> {
        let next = self.next(schema::command_by_name(name)?);
        // SAFETY: the caller's promise.
        (!next.is_null()).then(|| unsafe { std::mem::transmute_copy(&next) })
    }

    /// The first that the next layer has, of one command's core and extension names.
    ///
    /// # Safety
    /// As for [`Self::function`].
    pub unsafe fn first_function<F>(&self, names: [&str; 2]) -> Option<F> {
        // SAFETY: the caller's promise.
        names.into_iter().find_map(|name| unsafe { self.function(name) })
    }
}
