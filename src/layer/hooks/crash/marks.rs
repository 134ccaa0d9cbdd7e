//! Has the GPU write marks, in the best way that the driver offers, and reads them back.

use crate::capture::create_reserved;
use crate::crash::dump::{MarkMethod, Reached};
use crate::crash::{Mark, SLOT_COUNT, SLOT_SIZE};
use crate::layer::route::Route;
use ash::vk::{
    self as c, AccessFlags as Access, Handle, MemoryPropertyFlags as Property,
    PipelineStageFlags as Stage,
};
use memmap2::MmapRaw;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

const SIZE: u64 = (SLOT_COUNT * SLOT_SIZE) as u64;
const HOST_PAGES: c::ExternalMemoryHandleTypeFlags =
    c::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;

/// Which kinds of memory the device's extensions allow for marks.
#[derive(Clone, Copy, Default)]
pub struct Storage {
    /// A file's pages, which outlive the process.
    pub may_import: bool,
    /// Memory past the GPU's caches, whose contents a dead GPU may never write back.
    pub device_coherent: bool,
}

/// The buffer of slots.
struct Slots {
    buffer: c::Buffer,
    memory: c::DeviceMemory,
    address: usize,
    file: Option<MmapRaw>,
}

enum Way {
    BufferMarkers(Slots, c::PFN_vkCmdWriteBufferMarkerAMD),
    Fills(Slots),
    /// A checkpoint's marker is the mark's number times [`SLOT_COUNT`], plus its slot.
    Checkpoints(c::PFN_vkCmdSetCheckpointNV, c::PFN_vkGetQueueCheckpointDataNV),
}

pub struct Marks(Way);

impl Slots {
    /// In the file at `path` if there is one, else in the driver's memory.
    unsafe fn new(
        route: &Route,
        device: &ash::Device,
        families: &[u32],
        storage: Storage,
        path: Option<&Path>,
    ) -> Option<Self> {
        let file = match path {
            Some(path) => Some(MmapRaw::map_raw(&create_reserved(path, SIZE).ok()?).ok()?),
            None => None,
        };
        let mut external = c::ExternalMemoryBufferCreateInfo::default().handle_types(HOST_PAGES);
        let mut info =
            c::BufferCreateInfo::default().size(SIZE).usage(c::BufferUsageFlags::TRANSFER_DST);
        if families.len() > 1 {
            info = info.sharing_mode(c::SharingMode::CONCURRENT).queue_family_indices(families);
        }
        if file.is_some() {
            info = info.push_next(&mut external);
        }
        // SAFETY: the infos are whole, and whatever was made is destroyed if a later step fails.
        unsafe {
            let (buffer, memory) =
                (device.create_buffer(&info, None).ok()?, c::DeviceMemory::null());
            let mut slots = Self { buffer, memory, address: 0, file };
            if slots.back(route, device, storage).is_none() {
                slots.destroy(device);
                return None;
            }
            Some(slots)
        }
    }

    unsafe fn back(&mut self, route: &Route, device: &ash::Device, storage: Storage) -> Option<()> {
        // SAFETY: as in `new`. A driver refuses a pointer whose alignment does not suit it.
        unsafe {
            let mut needs = device.get_buffer_memory_requirements(self.buffer);
            let mut import = c::ImportMemoryHostPointerInfoEXT::default().handle_type(HOST_PAGES);
            if let Some(file) = &self.file {
                import.p_host_pointer = file.as_mut_ptr().cast();
                let get: c::PFN_vkGetMemoryHostPointerPropertiesEXT =
                    route.function("vkGetMemoryHostPointerPropertiesEXT")?;
                let mut suitable = c::MemoryHostPointerPropertiesEXT::default();
                get(device.handle(), HOST_PAGES, import.p_host_pointer, &mut suitable)
                    .result()
                    .ok()?;
                needs.memory_type_bits &=
                    if needs.size <= SIZE { suitable.memory_type_bits } else { 0 };
            }
            let types = (0u32..).zip(route.device()?.memory_types.memory_types_as_slice());
            let is_uncached = |flags: Property| flags.contains(Property::DEVICE_COHERENT_AMD);
            let (memory_type, _) = types
                .map(|(index, ty)| (index, ty.property_flags))
                .filter(|(index, flags)| {
                    needs.memory_type_bits >> index & 1 != 0
                        && flags.contains(Property::HOST_VISIBLE | Property::HOST_COHERENT)
                        && (storage.device_coherent || !is_uncached(*flags))
                })
                // The contents of video memory do not survive a reset.
                .min_by_key(|(_, flags)| {
                    (flags.contains(Property::DEVICE_LOCAL), !is_uncached(*flags))
                })?;
            let size = needs.size.max(SIZE);
            let mut info = c::MemoryAllocateInfo::default()
                .allocation_size(size)
                .memory_type_index(memory_type);
            let imported = import.p_host_pointer;
            if !imported.is_null() {
                info = info.push_next(&mut import);
            }
            self.memory = device.allocate_memory(&info, None).ok()?;
            device.bind_buffer_memory(self.buffer, self.memory, 0).ok()?;
            self.address = match imported.is_null() {
                true => device.map_memory(self.memory, 0, SIZE, Default::default()).ok()?,
                false => imported,
            } as usize;
        }
        self.words().iter().for_each(|word| word.store(0, Relaxed));
        Some(())
    }

    fn words(&self) -> &[AtomicU32] {
        // SAFETY: it is mapped until the device goes, after which nothing watches that device.
        unsafe { std::slice::from_raw_parts(self.address as *const AtomicU32, SLOT_COUNT * 2) }
    }

    fn slot(&self, slot: u32) -> Option<&[AtomicU32; 2]> {
        self.words().as_chunks().0.get(slot as usize)
    }

    unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: no work that uses them is pending.
        unsafe {
            device.destroy_buffer(self.buffer, None);
            device.free_memory(self.memory, None);
        }
    }
}

impl Marks {
    /// With `path`, the slots go into that file if the driver agrees.
    pub unsafe fn new(
        route: &Route,
        device: &ash::Device,
        method: MarkMethod,
        families: &[u32],
        storage: Storage,
        path: Option<PathBuf>,
    ) -> Option<Self> {
        // SAFETY: the device has the method's extension, and each function has its own type.
        unsafe {
            let slots = || {
                let new = |path| Slots::new(route, device, families, storage, path);
                let in_file = path.as_deref().and_then(|path| {
                    // An unused file would read as "nothing has started".
                    new(Some(path)).or_else(|| std::fs::remove_file(path).ok().and(None))
                });
                in_file.or_else(|| new(None))
            };
            Some(Self(match method {
                MarkMethod::Fills => Way::Fills(slots()?),
                MarkMethod::BufferMarkers => {
                    let write = route.function("vkCmdWriteBufferMarkerAMD")?;
                    Way::BufferMarkers(slots()?, write)
                }
                MarkMethod::Checkpoints => Way::Checkpoints(
                    route.function("vkCmdSetCheckpointNV")?,
                    route.function("vkGetQueueCheckpointDataNV")?,
                ),
            }))
        }
    }

    fn slots(&self) -> Option<&Slots> {
        match &self.0 {
            Way::BufferMarkers(slots, _) | Way::Fills(slots) => Some(slots),
            Way::Checkpoints(..) => None,
        }
    }

    pub unsafe fn write(&self, device: &ash::Device, commands: u64, Mark { slot, number }: Mark) {
        let commands = c::CommandBuffer::from_raw(commands);
        let (offset, size) = (u64::from(slot) * SLOT_SIZE as u64, SLOT_SIZE as u64);
        // SAFETY: the caller chose a place where this way of marking is legal.
        unsafe {
            match &self.0 {
                Way::BufferMarkers(Slots { buffer, .. }, write) => {
                    write(commands, Stage::TOP_OF_PIPE, *buffer, offset, number);
                    write(commands, Stage::BOTTOM_OF_PIPE, *buffer, offset + 4, number);
                }
                Way::Checkpoints(set, _) => {
                    let marker = (number as usize).wrapping_mul(SLOT_COUNT) + slot as usize;
                    set(commands, marker as *const _)
                }
                // Without the first barrier the fill overtakes a draw that hangs; without the
                // second, a draw that faults overtakes the fill.
                Way::Fills(Slots { buffer, .. }) => {
                    let barrier = |from, to, access| {
                        let of_slot = c::BufferMemoryBarrier::default()
                            .src_access_mask(Access::TRANSFER_WRITE)
                            .dst_access_mask(access)
                            .src_queue_family_index(c::QUEUE_FAMILY_IGNORED)
                            .dst_queue_family_index(c::QUEUE_FAMILY_IGNORED)
                            .buffer(*buffer)
                            .offset(offset)
                            .size(size);
                        let flags = c::DependencyFlags::empty();
                        device.cmd_pipeline_barrier(
                            commands,
                            from,
                            to,
                            flags,
                            &[],
                            &[of_slot],
                            &[],
                        );
                    };
                    barrier(Stage::ALL_COMMANDS, Stage::TRANSFER, Access::TRANSFER_WRITE);
                    device.cmd_fill_buffer(commands, *buffer, offset, size, number);
                    barrier(Stage::TRANSFER, Stage::ALL_COMMANDS | Stage::HOST, Access::HOST_READ);
                }
            }
        }
    }

    pub fn clear(&self, stale: &[u32]) {
        let words = stale.iter().filter_map(|slot| self.slots()?.slot(*slot)).flatten();
        words.for_each(|word| word.store(0, Relaxed));
    }

    /// Shows, without any crash, whether marks arrive.
    pub fn census(&self) -> String {
        let Some(slots) = self.slots() else { return "checkpoints".into() };
        let highest = slots.words().iter().map(|word| word.load(Relaxed)).max().unwrap_or(0);
        let place = if slots.file.is_some() { "a file" } else { "the driver's memory" };
        format!("up to number {highest}, in {place}")
    }

    /// `None` for checkpoints.
    pub fn read(&self, slot: u32) -> Option<Reached> {
        let [started, finished] = self.slots()?.slot(slot)?;
        Some(Reached { started: started.load(Relaxed), finished: finished.load(Relaxed) })
    }

    /// The latest checkpoints of the queues, by slot. `None` if marks are not checkpoints.
    ///
    /// # Safety
    /// The device is lost.
    pub unsafe fn checkpoints(&self, queues: &[c::Queue]) -> Option<FxHashMap<u32, Reached>> {
        let Way::Checkpoints(_, get) = self.0 else { return None };
        let mut found = FxHashMap::<u32, Reached>::default();
        for queue in queues {
            let mut count = 0;
            // SAFETY: the caller's promise; the list is as long as the count that goes with it.
            let list = unsafe {
                get(*queue, &mut count, std::ptr::null_mut());
                let mut list = vec![c::CheckpointDataNV::default(); count as usize];
                get(*queue, &mut count, list.as_mut_ptr());
                list
            };
            for checkpoint in list.iter().take(count as usize) {
                let marker = checkpoint.p_checkpoint_marker as usize;
                let reached = found.entry((marker % SLOT_COUNT) as u32).or_default();
                let number = (marker / SLOT_COUNT) as u32;
                reached.started = reached.started.max(number);
                if checkpoint.stage == Stage::BOTTOM_OF_PIPE {
                    reached.finished = reached.finished.max(number);
                }
            }
        }
        Some(found)
    }

    pub unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the device is idle.
        self.slots().inspect(|slots| unsafe { slots.destroy(device) });
    }
}
