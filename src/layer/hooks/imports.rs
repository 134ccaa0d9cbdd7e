//! Records what memory holds when it is imported from a file descriptor. Replay has no such file.
//!
//! What the host can map is read at the import. Other memory can be read only by a queue and through
//! a resource, so each buffer and image is read when it is bound to it.

use super::readback::Readback;
use super::rest::rests;
use super::trimming::{PATIENCE, queue_lock};
use crate::codec::Id;
use crate::codec::encode::{c_array, find_link, links};
use crate::format::MetaKind;
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::layer::route::Route;
use crate::layer::{intercept, own};
use crate::schema::{HandleType, Op, vk};
use crate::trim::{self, Image, Queue, Reading};
use ash::vk::{self as c, Handle};
use parking_lot::{Mutex, RwLock};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const FILL_SIZE: usize = 1 << 20;
/// Stands for the queue that reads, which the application need not have asked for.
const READER: Id = Id(u64::MAX);

/// Kept for a device that can import files.
#[derive(Default)]
pub struct Imports {
    /// See [`queue_lock`].
    pub queues: Arc<RwLock<()>>,
    family: u32,
    /// The allocations whose contents are not in the capture.
    unread: Mutex<FxHashSet<Id>>,
    /// The buffers and images that may be given external memory, until they get any.
    unbound: Mutex<FxHashMap<Id, Resource>>,
    /// Those that have just been given such an allocation.
    due: Mutex<FxHashMap<Id, Resource>>,
    /// The queue once failed to come to rest, and the application is not made to wait again.
    is_stuck: AtomicBool,
}

enum Resource {
    Buffer { size: u64 },
    Image(Image),
}

impl Imports {
    pub unsafe fn of(instance: &Route, info: &c::DeviceCreateInfo) -> Option<Self> {
        instance.live_session()?.stream.as_ref()?;
        // SAFETY: the module's contract.
        unsafe {
            c_array(info.pp_enabled_extension_names, info.enabled_extension_count)
                .iter()
                .find(|name| CStr::from_ptr(**name) == ash::khr::external_memory_fd::NAME)?;
            let queues = c_array(info.p_queue_create_infos, info.queue_create_info_count).iter();
            let families = queues.filter(|it| it.flags.is_empty()).map(|it| it.queue_family_index);
            Some(Self { family: families.min()?, ..Self::default() })
        }
    }
}

fn imports(route: &Route) -> Option<&Imports> {
    route.device()?.imports.as_ref()
}

/// Whether the call describes a buffer that may have to be read at its binding.
#[inline]
pub unsafe fn may_read_buffer(call: Invocation) -> bool {
    // SAFETY: the module's contract.
    unsafe {
        let info: &c::BufferCreateInfo = match call.op() {
            Op::CreateBuffer => call.get(1),
            Op::GetDeviceBufferMemoryRequirements => {
                &*call.get::<c::DeviceBufferMemoryRequirements>(1).p_create_info
            }
            _ => return false,
        };
        let s_type = vk::STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO;
        imports(call.route).is_some()
            && !info.flags.contains(c::BufferCreateFlags::PROTECTED)
            && links(info.p_next.cast()).any(|link| link.0 == s_type)
    }
}

/// Each resource that a call binds, as its type and its handle, with its memory.
unsafe fn bindings(call: Invocation) -> Vec<(HandleType, u64, u64)> {
    let (buffer, image) = (HandleType::BUFFER, HandleType::IMAGE);
    // SAFETY: the module's contract.
    unsafe {
        match call.op() {
            Op::BindBufferMemory => vec![(buffer, call.slots[1], call.slots[2])],
            Op::BindImageMemory => vec![(image, call.slots[1], call.slots[2])],
            Op::BindBufferMemory2 => (call.array::<c::BindBufferMemoryInfo>(1).iter())
                .map(|it| (buffer, it.buffer.as_raw(), it.memory.as_raw()))
                .collect(),
            Op::BindImageMemory2 => (call.array::<c::BindImageMemoryInfo>(1).iter())
                .map(|it| (image, it.image.as_raw(), it.memory.as_raw()))
                .collect(),
            _ => Vec::new(),
        }
    }
}

pub fn before(call: Invocation, lookup: &Lookup) {
    if let (Op::DestroyBuffer | Op::DestroyImage | Op::FreeMemory, Some(imports), Some(going)) =
        (call.op(), imports(call.route), lookup.subject.get())
    {
        imports.unread.lock().remove(&going.id);
        imports.unbound.lock().remove(&going.id);
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn after_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    let Some(imports) = imports(call.route) else { return };
    let made = lookup.subject.get().map_or(Id::NULL, |made| made.id);
    // SAFETY: the module's contract.
    unsafe {
        match call.op() {
            Op::AllocateMemory if is_import(call.get(1)) && !record_mapped(call, made, ordered) => {
                imports.unread.lock().insert(made);
            }
            Op::CreateBuffer if may_read_buffer(call) => {
                let size = call.get::<c::BufferCreateInfo>(1).size;
                imports.unbound.lock().insert(made, Resource::Buffer { size });
            }
            Op::CreateImage => {
                let image = external_image(call.get(1));
                imports.unbound.lock().extend(image.map(|image| (made, Resource::Image(image))));
            }
            op if !trim::is_binding(op) || imports.unbound.lock().is_empty() => {}
            _ => {
                for (ty, resource, memory) in bindings(call) {
                    let bound = imports.unbound.lock().remove_entry(&lookup.find(ty, resource));
                    let memory = lookup.find(HandleType::DEVICE_MEMORY, memory);
                    imports
                        .due
                        .lock()
                        .extend(bound.filter(|_| imports.unread.lock().contains(&memory)));
                }
            }
        }
    }
}

unsafe fn is_import(info: &c::MemoryAllocateInfo) -> bool {
    let s_type = vk::STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR;
    // SAFETY: the module's contract.
    let import = unsafe { find_link::<c::ImportMemoryFdInfoKHR>(info.p_next, s_type) };
    import.is_some_and(|import| !import.handle_type.is_empty())
}

unsafe fn external_image(info: &c::ImageCreateInfo) -> Option<Image> {
    let s_type = vk::STRUCTURE_TYPE_EXTERNAL_MEMORY_IMAGE_CREATE_INFO;
    // SAFETY: the module's contract.
    unsafe { links(info.p_next.cast()) }.find(|link| link.0 == s_type)?;
    let (format, c::Extent3D { width, height, depth }) = (info.format.as_raw() as u32, info.extent);
    let mut image =
        Image::new(format, [width, height, depth], info.mip_levels, info.array_layers, 0);
    image.samples = info.samples.as_raw();
    image.is_linear = info.tiling != c::ImageTiling::OPTIMAL;
    image.is_readable &= info.usage.contains(c::ImageUsageFlags::TRANSFER_SRC)
        && !info.flags.contains(c::ImageCreateFlags::PROTECTED);
    image.import();
    Some(image)
}

/// Says whether a new allocation could be mapped, and is in the capture now.
unsafe fn record_mapped(call: Invocation, id: Id, ordered: &mut Ordered) -> bool {
    if !ordered.session.is_capturing() || !ordered.sequence.memory.tracks(id) {
        return false;
    }
    let Some(device) = call.route.device().map(|it| it.functions(call.route)) else { return false };
    // SAFETY: the module's contract. Nobody else has the new allocation yet, so it can be mapped.
    unsafe {
        let (memory, size) = (*call.get(3), call.get::<c::MemoryAllocateInfo>(1).allocation_size);
        let Ok(address) = device.map_memory(memory, 0, c::WHOLE_SIZE, Default::default()) else {
            return false;
        };
        let bytes = std::slice::from_raw_parts(address.cast::<u8>(), size as usize);
        ordered.memory(|_, sink| {
            for (piece, offset) in bytes.chunks(FILL_SIZE).zip((0..).step_by(FILL_SIZE)) {
                sink.fill(id, None, offset, piece);
            }
        });
        device.unmap_memory(memory);
    }
    true
}

/// Reads what the call has bound. No lock is held, since this waits for other threads' queue calls.
pub unsafe fn after_return(call: Invocation) {
    let is_due = |imports: &&Imports| trim::is_binding(call.op()) && !imports.due.lock().is_empty();
    let Some(imports) = imports(call.route).filter(is_due) else { return };
    let Some(session) = call.route.live_session() else { return };
    let lookup = Lookup::new(session, call.route, call.slots[0]);
    let device = lookup.find(HandleType::DEVICE, call.slots[0]);
    let queue = Queue { id: READER, device, family: imports.family };
    // SAFETY: the module's contract.
    session.while_recording(|| unsafe {
        for (ty, handle, _) in bindings(call) {
            let id = lookup.find(ty, handle);
            let due = imports.due.lock().remove(&id);
            let reading = match &due {
                _ if !session.is_capturing() => continue,
                Some(Resource::Buffer { size }) => Reading::of_buffer(id, *size, queue),
                Some(Resource::Image(image)) => {
                    Reading::of_image(id, image, queue, |levels, _| levels)
                        .and_then(|mut parts| parts.pop())
                }
                None => continue,
            };
            let blocks = reading.and_then(|it| imports.read(call.route, it, handle));
            intercept::with_recorder(call.route, |recorder| {
                let mut ordered = recorder.lock(call.route);
                match blocks {
                    Some(blocks) => blocks.iter().for_each(|it| ordered.write_meta(it.0, &it.1)),
                    None => ordered.note_unrecorded(
                        "the contents of imported memory that could not be read".into(),
                    ),
                }
            });
        }
    });
}

impl Imports {
    /// The metadata blocks that restore a resource which the application has yet to use.
    unsafe fn read(
        &self,
        route: &Route,
        reading: Reading,
        handle: u64,
    ) -> Option<Vec<(MetaKind, Vec<u8>)>> {
        if !reading.has_own_block() || self.is_stuck.load(Relaxed) {
            return None;
        }
        let turn = queue_lock(route)?.try_write_for(PATIENCE);
        // SAFETY: the module's contract; with the turn, no other thread uses a queue.
        unsafe {
            let queue = own::queue(route.device()?.functions(route), self.family);
            if turn.is_none() || !rests(route, queue, PATIENCE) {
                self.is_stuck.store(true, Relaxed);
                return None;
            }
            let handles = FxHashMap::from_iter([(READER, queue.as_raw()), (reading.id, handle)]);
            let (gpu, mut blocks) = (&mut Readback::new(route, &handles, None)?, Vec::new());
            let read = trim::write_blocks(
                reading.queue.device,
                &[reading],
                gpu,
                &mut |kind, fields, bulk| {
                    blocks.push((kind, [fields, bulk].concat()));
                },
            );
            (!read.is_empty()).then_some(blocks)
        }
    }
}
