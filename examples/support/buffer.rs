use std::alloc::{Layout, alloc_zeroed};

use ash::{ext, vk};

use super::{Gpu, Need, skip};

/// Which kind of memory backs a resource.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Device,
    /// Host-visible: [`Gpu::host_type`] if one is chosen.
    Host,
}

/// A buffer, or a range of one.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub handle: vk::Buffer,
    pub memory: vk::DeviceMemory,
    pub offset: u64,
    pub size: u64,
    /// Where this range is mapped, or null.
    pub mapped: *mut u32,
}

// Like the mapping itself, a `Buffer` leaves ordering between threads to the program.
unsafe impl Send for Buffer {}
unsafe impl Sync for Buffer {}

impl Buffer {
    /// The bytes of an allocation, with no buffer object.
    pub fn over(memory: vk::DeviceMemory, size: u64) -> Self {
        Self { handle: vk::Buffer::null(), memory, offset: 0, size, mapped: std::ptr::null_mut() }
    }

    pub fn slice(self, offset: u64, size: u64) -> Self {
        assert!(offset + size <= self.size);
        let mapped = if self.mapped.is_null() {
            self.mapped
        } else {
            self.mapped.wrapping_byte_add(offset as usize)
        };
        Self { offset: self.offset + offset, size, mapped, ..self }
    }

    pub fn texel_view_info(&self) -> vk::BufferViewCreateInfo<'static> {
        vk::BufferViewCreateInfo::default()
            .buffer(self.handle)
            .format(vk::Format::R32_UINT)
            .offset(self.offset)
            .range(self.size)
    }

    pub fn word_count(&self) -> usize {
        self.size as usize / 4
    }

    pub fn descriptor(&self) -> vk::DescriptorBufferInfo {
        vk::DescriptorBufferInfo { buffer: self.handle, offset: self.offset, range: self.size }
    }
}

impl Gpu {
    pub fn buffer(&self, name: &str, size: u64) -> Buffer {
        self.back(name, self.unbound_buffer(name, size), Place::Device)
    }

    /// A host-visible buffer that stays mapped.
    pub fn host_buffer(&self, name: &str, size: u64) -> Buffer {
        self.map(self.unmapped_buffer(name, size))
    }

    pub fn unmapped_buffer(&self, name: &str, size: u64) -> Buffer {
        self.back(name, self.unbound_buffer(name, size), Place::Host)
    }

    pub fn buffer_with(&self, name: &str, words: &[u32]) -> Buffer {
        let buffer = self.host_buffer(name, size_of_val(words) as u64);
        self.write(buffer, words);
        buffer
    }

    /// A buffer in zeroed pages of the program's own, which are never freed, and their address.
    /// `None` if the chosen memory type takes no imports.
    pub fn imported_buffer(&self) -> Option<(Buffer, *mut u32)> {
        const SIZE: usize = 64 * 1024;
        let pointer = unsafe { alloc_zeroed(Layout::from_size_align(SIZE, SIZE).unwrap()) }.cast();
        let kind = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
        let functions = self.extension(ext::external_memory_host::Device::new);
        let query = functions.fp().get_memory_host_pointer_properties_ext;
        let mut properties = vk::MemoryHostPointerPropertiesEXT::default();
        unsafe { query(self.handle(), kind, pointer, &mut properties) }.result().unwrap();
        let mut import =
            vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(pointer);
        let info = vk::MemoryAllocateInfo::default()
            .allocation_size(SIZE as u64)
            .memory_type_index(self.memory_type(properties.memory_type_bits, Place::Host)?)
            .push_next(&mut import);
        let memory = self.own("imported memory", unsafe { self.allocate_memory(&info, None) });
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
        let info = self.buffer_info(SIZE as u64).push_next(&mut external);
        Some((self.bind(self.buffer_from("imported", &info), memory, 0), pointer.cast()))
    }

    pub fn unbound_buffer(&self, name: &str, size: u64) -> Buffer {
        self.buffer_from(name, &self.buffer_info(size))
    }

    /// Describes a buffer that is good for anything the enabled features allow.
    pub fn buffer_info(&self, size: u64) -> vk::BufferCreateInfo<'static> {
        use vk::BufferUsageFlags as Usage;
        let mut usage = Usage::TRANSFER_SRC
            | Usage::TRANSFER_DST
            | Usage::UNIFORM_BUFFER
            | Usage::UNIFORM_TEXEL_BUFFER
            | Usage::STORAGE_BUFFER
            | Usage::STORAGE_TEXEL_BUFFER
            | Usage::VERTEX_BUFFER
            | Usage::INDEX_BUFFER
            | Usage::INDIRECT_BUFFER;
        if self.needs.contains(&Need::DeviceAddress) {
            usage |= Usage::SHADER_DEVICE_ADDRESS;
        }
        if self.needs.contains(&Need::AccelerationStructure) {
            usage |= Usage::ACCELERATION_STRUCTURE_STORAGE_KHR
                | Usage::ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_KHR;
        }
        vk::BufferCreateInfo::default().size(size).usage(usage)
    }

    pub fn buffer_from(&self, name: &str, info: &vk::BufferCreateInfo) -> Buffer {
        let handle = self.own(name, unsafe { self.create_buffer(info, None) });
        Buffer { handle, ..Buffer::over(vk::DeviceMemory::null(), info.size) }
    }

    /// Gives an unbound buffer memory of its own.
    pub fn back(&self, name: &str, buffer: Buffer, place: Place) -> Buffer {
        let requirements = unsafe { self.get_buffer_memory_requirements(buffer.handle) };
        self.bind(buffer, self.allocate(name, requirements, place), 0)
    }

    pub fn bind(&self, buffer: Buffer, memory: vk::DeviceMemory, offset: u64) -> Buffer {
        unsafe { self.bind_buffer_memory(buffer.handle, memory, offset) }.unwrap();
        Buffer { memory, ..buffer }
    }

    pub fn allocate(
        &self,
        owner: &str,
        requirements: vk::MemoryRequirements,
        place: Place,
    ) -> vk::DeviceMemory {
        let memory_type = self
            .memory_type(requirements.memory_type_bits, place)
            .unwrap_or_else(|| skip(&format!("no memory type suits {owner}")));
        let mut addressable =
            vk::MemoryAllocateFlagsInfo::default().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
        let mut info = vk::MemoryAllocateInfo::default()
            .allocation_size(requirements.size)
            .memory_type_index(memory_type);
        if self.needs.contains(&Need::DeviceAddress) {
            info = info.push_next(&mut addressable);
        }
        self.own(&format!("{owner} memory"), unsafe { self.allocate_memory(&info, None) })
    }

    pub fn memory_type(&self, allowed: u32, place: Place) -> Option<u32> {
        use vk::MemoryPropertyFlags as Flags;
        let candidates = match (place, self.host_type) {
            (Place::Device, _) => self.memory_types_with(Flags::DEVICE_LOCAL),
            (Place::Host, None) => {
                self.memory_types_with(Flags::HOST_VISIBLE | Flags::HOST_COHERENT)
            }
            (Place::Host, Some(chosen)) => vec![chosen],
        };
        candidates.into_iter().find(|index| allowed & (1 << index) != 0)
    }

    pub fn memory_types_with(&self, flags: vk::MemoryPropertyFlags) -> Vec<u32> {
        let indexed = (0..).zip(&self.memory_types);
        indexed
            .filter(|(_, it)| it.property_flags.contains(flags))
            .map(|(index, _)| index)
            .collect()
    }

    pub fn host_is_coherent(&self) -> bool {
        let coherent = self.memory_types_with(vk::MemoryPropertyFlags::HOST_COHERENT);
        self.host_type.is_none_or(|chosen| coherent.contains(&chosen))
    }

    /// Maps just this range. The buffer must be bound at the start of its memory.
    pub fn map(&self, buffer: Buffer) -> Buffer {
        let mapped = unsafe {
            self.map_memory(buffer.memory, buffer.offset, buffer.size, Default::default())
        };
        Buffer { mapped: mapped.unwrap().cast(), ..buffer }
    }

    pub fn unmap(&self, buffer: Buffer) {
        unsafe { self.unmap_memory(buffer.memory) };
    }

    /// Stores words at the start of a mapped range.
    pub fn write(&self, buffer: Buffer, words: &[u32]) {
        assert!(words.len() <= buffer.word_count());
        unsafe { buffer.mapped.copy_from_nonoverlapping(words.as_ptr(), words.len()) };
        self.flush(buffer);
    }

    pub fn flush(&self, buffer: Buffer) {
        if !self.host_is_coherent() {
            unsafe { self.flush_mapped_memory_ranges(&[self.atoms_from(buffer)]) }.unwrap();
        }
    }

    pub fn read(&self, buffer: Buffer) -> Vec<u32> {
        if !self.host_is_coherent() {
            unsafe { self.invalidate_mapped_memory_ranges(&[self.atoms_from(buffer)]) }.unwrap();
        }
        unsafe { std::slice::from_raw_parts(buffer.mapped, buffer.word_count()) }.to_vec()
    }

    fn atoms_from(&self, buffer: Buffer) -> vk::MappedMemoryRange<'static> {
        let offset = buffer.offset - buffer.offset % self.properties.limits.non_coherent_atom_size;
        vk::MappedMemoryRange::default().memory(buffer.memory).offset(offset).size(vk::WHOLE_SIZE)
    }

    pub fn address(&self, buffer: Buffer) -> u64 {
        let info = vk::BufferDeviceAddressInfo::default().buffer(buffer.handle);
        buffer.offset + unsafe { self.get_buffer_device_address(&info) }
    }

    pub fn texel_view(&self, name: &str, buffer: Buffer) -> vk::BufferView {
        self.own(name, unsafe { self.create_buffer_view(&buffer.texel_view_info(), None) })
    }
}
