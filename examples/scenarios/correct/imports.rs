//! Programs whose memory comes from elsewhere, with contents that no recorded call has written.

use ash::vk::{self, ExternalMemoryHandleTypeFlags as Kind};
use ash::{ext, khr};

use crate::scene::{PIXELS, Scene, pattern};
use crate::support::{Buffer, Image, ImageDesc, Place, Use, bytes_of, skip};

scenarios! { Correct:
    feature_host_import needs HostImport,
    feature_fd_import needs FileImport,
}

const SHARED_SIZE: u64 = 1 << 16;

/// Of one of these types, and where the host cannot map it if that is possible for a file.
fn shared_memory(
    s: &Scene,
    kind: Kind,
    types: u32,
    link: &mut dyn vk::ExtendsMemoryAllocateInfo,
) -> vk::DeviceMemory {
    let visible = s.memory_types_with(vk::MemoryPropertyFlags::HOST_VISIBLE);
    let hidden = visible.iter().fold(types, |types, index| types & !(1 << index));
    let index = match kind {
        Kind::OPAQUE_FD => {
            s.memory_type(hidden, Place::Device).or(s.memory_type(types, Place::Device))
        }
        _ => s.memory_type(types, Place::Host),
    };
    let index = index.unwrap_or_else(|| skip("the device lacks memory that can be shared"));
    let info =
        vk::MemoryAllocateInfo::default().allocation_size(SHARED_SIZE).memory_type_index(index);
    s.own("shared memory", unsafe { s.allocate_memory(&info.push_next(link), None) })
}

/// A buffer on new memory whose allocation chains `link`. It cannot be copied from.
fn shared_buffer(
    s: &Scene,
    kind: Kind,
    types: u32,
    link: &mut dyn vk::ExtendsMemoryAllocateInfo,
) -> Buffer {
    let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
    let usage = vk::BufferUsageFlags::STORAGE_BUFFER | vk::BufferUsageFlags::TRANSFER_DST;
    let info = s.buffer_info(SHARED_SIZE).usage(usage).push_next(&mut external);
    let buffer = s.buffer_from("shared", &info);
    let types = types & unsafe { s.get_buffer_memory_requirements(buffer.handle) }.memory_type_bits;
    s.bind(buffer, shared_memory(s, kind, types, link), 0)
}

fn shared_image(s: &Scene, link: &mut dyn vk::ExtendsMemoryAllocateInfo) -> Image {
    let mut external = vk::ExternalMemoryImageCreateInfo::default().handle_types(Kind::OPAQUE_FD);
    let info = ImageDesc::COLOR.create_info().push_next(&mut external);
    let handle = s.own("shared", unsafe { s.create_image(&info, None) });
    let types = unsafe { s.get_image_memory_requirements(handle) }.memory_type_bits;
    let memory = shared_memory(s, Kind::OPAQUE_FD, types, link);
    s.bind_image(ImageDesc::COLOR.describe("shared", handle), memory)
}

/// The memory is never mapped: the program writes its own pages.
fn feature_host_import(s: &Scene) {
    let mut pages = memmap2::MmapMut::map_anon(SHARED_SIZE as usize).unwrap();
    let (kind, pointer) = (Kind::HOST_ALLOCATION_EXT, pages.as_mut_ptr().cast());
    let (functions, mut offered) =
        (s.extension(ext::external_memory_host::Device::new), Default::default());
    unsafe {
        (functions.fp().get_memory_host_pointer_properties_ext)(
            s.handle(),
            kind,
            pointer,
            &mut offered,
        )
    }
    .result()
    .unwrap();
    let mut words = pattern(6, SHARED_SIZE as usize / 4);
    s.scope(|| {
        let mut import =
            vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(pointer);
        let buffer = shared_buffer(s, kind, offered.memory_type_bits, &mut import);
        pages.copy_from_slice(bytes_of(&words));
        s.cut();
        words[0] = 0;
        pages[..4].fill(0);
        s.show(buffer, &words);
    });
}

fn import_of(s: &Scene, memory: vk::DeviceMemory) -> vk::ImportMemoryFdInfoKHR<'static> {
    let info = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(Kind::OPAQUE_FD);
    let file = unsafe { s.extension(khr::external_memory_fd::Device::new).get_memory_fd(&info) };
    vk::ImportMemoryFdInfoKHR::default().handle_type(Kind::OPAQUE_FD).fd(file.unwrap())
}

/// The contents come from allocations that replay does not connect with the imports. A buffer and an
/// image are imported before the cut, and again after it.
fn feature_fd_import(s: &Scene) {
    let (kind, words) = (Kind::OPAQUE_FD, pattern(7, SHARED_SIZE as usize / 4));
    let export = || vk::ExportMemoryAllocateInfo::default().handle_types(kind);
    let (buffer, image) =
        (shared_buffer(s, kind, !0, &mut export()), shared_image(s, &mut export()));
    let hand_over = |image: Image, from, to| {
        let barrier = image.barrier(Use::ANYTHING, Use::ANYTHING);
        barrier.src_queue_family_index(from).dst_queue_family_index(to)
    };
    s.with_staged(&words, |cmd, staged| {
        cmd.copy(staged, buffer);
        cmd.transition(image, Use::NOTHING, Use::COPY_DST);
        cmd.upload(staged, image);
        cmd.transition(image, Use::COPY_DST, Use::ANYTHING);
        cmd.image_barrier_from(hand_over(image, s.family, vk::QUEUE_FAMILY_EXTERNAL));
    });
    let import = || {
        let imported = shared_buffer(s, kind, !0, &mut import_of(s, buffer.memory));
        (imported, shared_image(s, &mut import_of(s, image.memory)))
    };
    let early = import();
    s.cut();
    for (buffer, image) in [early, import()] {
        s.show(buffer, &words);
        s.expect_written(&words[..PIXELS], |cmd, output| {
            cmd.image_barrier_from(hand_over(image, vk::QUEUE_FAMILY_EXTERNAL, s.family));
            cmd.transition(image, Use::ANYTHING, Use::COPY_SRC);
            cmd.download(image, output);
            cmd.transition(image, Use::COPY_SRC, Use::ANYTHING);
            cmd.image_barrier_from(hand_over(image, s.family, vk::QUEUE_FAMILY_EXTERNAL));
        });
    }
}
