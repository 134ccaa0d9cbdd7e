//! Android hardware buffers. Calls name one by its address, so a replay needs a block that creates it
//! before the first of them.

use crate::capture::handles::{Key, Owner};
use crate::codec::Id;
use crate::codec::encode::find_link;
use crate::format::MetaKind;
use crate::layer::arguments::Invocation;
use crate::layer::lookup::Lookup;
use crate::layer::pen::Ordered;
use crate::platform::HardwareBuffer;
use crate::schema::{HandleType, Op, vk};
use ash::vk as c;
use rustc_hash::FxHashMap;

/// The buffers that the capture has created, by address.
#[derive(Default)]
pub struct HardwareBuffers(FxHashMap<usize, Recorded>);

struct Recorded {
    /// What fills of its contents name.
    id: Id,
    description: HardwareBuffer,
    /// The allocations that import it.
    imports: Vec<Id>,
}

pub unsafe fn before_block(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    type Import<'a> = c::ImportAndroidHardwareBufferInfoANDROID<'a>;
    const IMPORT: u32 = vk::STRUCTURE_TYPE_IMPORT_ANDROID_HARDWARE_BUFFER_INFO_ANDROID;
    // SAFETY: the module's contract, by which the buffer is living.
    unsafe {
        match call.op() {
            Op::GetAndroidHardwareBufferPropertiesANDROID => {
                create(call.slots[1] as usize, call, lookup, ordered)
            }
            Op::AllocateMemory => {
                let info = call.get::<c::MemoryAllocateInfo>(1);
                let import = find_link::<Import>(info.p_next, IMPORT);
                if let Some(import) = import.filter(|import| !import.buffer.is_null()) {
                    create(import.buffer as usize, call, lookup, ordered);
                    note_import(import.buffer as usize, lookup, ordered);
                }
            }
            _ => {}
        }
    }
}

/// The application's allocation is about to be freed.
pub fn before(call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    if call.op() != Op::FreeMemory {
        return;
    }
    let memory = lookup.find(HandleType::DEVICE_MEMORY, call.slots[1]);
    let unused = ordered.sequence.hardware_buffers.0.extract_if(|_, buffer| {
        buffer.imports.extract_if(.., |import| *import == memory).count() > 0
            && buffer.imports.is_empty()
    });
    // In a replay too, the allocation keeps its buffer alive until it is freed.
    for address in unused.map(|buffer| buffer.0).collect::<Vec<_>>() {
        destroy(address, ordered);
    }
}

fn destroy(address: usize, ordered: &mut Ordered) {
    ordered.write_meta(MetaKind::DESTROY_HARDWARE_BUFFER, &(address as u64).to_le_bytes());
}

unsafe fn create(address: usize, call: Invocation, lookup: &Lookup, ordered: &mut Ordered) {
    // SAFETY: the module's contract.
    let description = unsafe { HardwareBuffer::describe(address) };
    match ordered.sequence.hardware_buffers.0.get(&address) {
        Some(known) if known.description == description => return,
        // One that was only asked about has gone unseen, and another has its address.
        Some(_) => destroy(address, ordered),
        None => {}
    }
    // No handle stands for it, so the entry only lasts long enough to draw an id.
    let (handles, key) = (&ordered.session.handles, Key::new(0, HandleType::DEVICE_MEMORY, 1));
    let id = handles.create(key, Owner::Scope(0), 0);
    handles.destroy(key);
    let HardwareBuffer { format, width, height, stride, usage, layers, .. } = description;
    let (device, planes) = (lookup.find(HandleType::DEVICE, call.slots[0]), 0);
    let fields = [
        [device.0, id.0, address as u64].map(u64::to_le_bytes).as_flattened(),
        [format, width, height, stride].map(u32::to_le_bytes).as_flattened(),
        &usage.to_le_bytes(),
        [layers, planes].map(u32::to_le_bytes).as_flattened(),
    ]
    .concat();
    ordered.write_meta(MetaKind::CREATE_HARDWARE_BUFFER, &fields);
    let recorded = Recorded { id, description, imports: Vec::new() };
    ordered.sequence.hardware_buffers.0.insert(address, recorded);
}

/// Records what the buffer holds as it is first imported.
unsafe fn note_import(address: usize, lookup: &Lookup, ordered: &mut Ordered) {
    let Some(buffer) = ordered.sequence.hardware_buffers.0.get_mut(&address) else { return };
    buffer.imports.extend(lookup.subject.get().map(|memory| memory.id));
    if buffer.imports.len() != 1 || ordered.session.stream.is_none() {
        return;
    }
    // SAFETY: the module's contract.
    match (buffer.id, unsafe { buffer.description.contents(address) }) {
        (id, Some(bytes)) => ordered.memory(|_, sink| sink.fill(id, Some(0), 0, &bytes)),
        (_, None) => ordered.note_unrecorded("the contents of an AHardwareBuffer".into()),
    }
}
