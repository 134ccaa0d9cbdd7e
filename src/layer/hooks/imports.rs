//! Records what memory holds when it is imported from a file descriptor. Replay has no such file.

use crate::codec::encode::find_link;
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::schema::{Op, vk};
use ash::vk as c;

const FILL_SIZE: usize = 1 << 20;

pub unsafe fn after_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    let Some(made) = lookup.subject.get().filter(|_| call.op() == Op::AllocateMemory) else {
        return;
    };
    // SAFETY: the module's contract. Nobody else has the new allocation yet, so it can be mapped.
    unsafe {
        let info = call.get::<c::MemoryAllocateInfo>(1);
        let s_type = vk::STRUCTURE_TYPE_IMPORT_MEMORY_FD_INFO_KHR;
        let import = find_link::<c::ImportMemoryFdInfoKHR>(info.p_next, s_type);
        if import.is_none_or(|import| import.handle_type.is_empty())
            || !ordered.session.is_capturing()
        {
            return;
        }
        let (device, memory, mut address) =
            (call.route.device_handle(), *call.get(3), std::ptr::null_mut());
        let map: Option<c::PFN_vkMapMemory> = call.route.function("vkMapMemory");
        let unmap: Option<c::PFN_vkUnmapMemory> = call.route.function("vkUnmapMemory");
        let is_mapped = ordered.sequence.memory.tracks(made.id)
            && map.is_some_and(|map| {
                map(device, memory, 0, c::WHOLE_SIZE, Default::default(), &mut address)
                    == c::Result::SUCCESS
            });
        if !is_mapped {
            return ordered.note_unrecorded(
                "the contents of imported memory that the host cannot read".into(),
            );
        }
        let bytes = std::slice::from_raw_parts(address.cast::<u8>(), info.allocation_size as usize);
        ordered.memory(|_, sink| {
            for (piece, offset) in bytes.chunks(FILL_SIZE).zip((0..).step_by(FILL_SIZE)) {
                sink.fill(made.id, None, offset, piece);
            }
        });
        unmap.inspect(|unmap| unmap(device, memory));
    }
}
