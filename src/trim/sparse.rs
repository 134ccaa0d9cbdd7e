//! What is bound to sparse resources.

use super::objects::{Made, Objects};
use super::regions::Region;
use super::script::{Queue, Script};
use crate::codec::Id;
use crate::codec::view;
use crate::schema::{Format, HandleType};
use rangemap::RangeSet;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ops::Range;

/// Bytes along the first axis, or texels along all three.
type Block = [Range<u64>; 3];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Space {
    Buffer,
    Opaque,
    Subresource { aspect: u32, mip: u32, layer: u32 },
}

#[derive(PartialEq, Eq, Hash)]
struct Part {
    space: Space,
    flags: u32,
    block: Block,
}

struct Bind {
    number: u64,
    memory: Id,
    offset: u64,
}

#[derive(Default)]
pub struct Sparse {
    /// For each resource. A later bind of the very same part replaces one.
    binds: BTreeMap<Id, FxHashMap<Part, Bind>>,
    count: u64,
    /// A queue of each device that can bind sparse memory.
    queues: FxHashMap<Id, Queue>,
}

/// What is left of a block without another.
fn subtract(mut block: Block, taken: &Block) -> Vec<Block> {
    if block.iter().zip(taken).any(|(own, other)| own.end <= other.start || other.end <= own.start)
    {
        return vec![block];
    }
    let mut left = Vec::new();
    for (axis, taken) in taken.iter().enumerate() {
        let own = block[axis].clone();
        for side in [own.start..taken.start, taken.end..own.end] {
            block[axis] = side;
            left.extend((!block[axis].is_empty()).then(|| block.clone()));
        }
        block[axis] = own.start.max(taken.start)..own.end.min(taken.end);
    }
    left
}

impl Sparse {
    pub fn bind(&mut self, queue: Queue, info: view::BindSparseInfo) {
        self.queues.insert(queue.device, queue);
        let buffers = info.buffer_binds.map(|it| (Space::Buffer, it.buffer, it.binds));
        let images = info.image_opaque_binds.map(|it| (Space::Opaque, it.image, it.binds));
        for (space, resource, binds) in buffers.chain(images) {
            for bind in binds {
                let block = [crate::range::span(bind.resource_offset, bind.size), 0..1, 0..1];
                let part = Part { space, flags: bind.flags, block };
                self.add(resource, part, bind.memory, bind.memory_offset);
            }
        }
        for image in info.image_binds {
            for bind in image.binds {
                let (at, size, of) = (bind.offset, bind.extent, bind.subresource);
                let block = [(at.x, size.width), (at.y, size.height), (at.z, size.depth)]
                    .map(|(start, size)| crate::range::span(start as u64, size.into()));
                let (aspect, mip, layer) = (of.aspect_mask, of.mip_level, of.array_layer);
                let space = Space::Subresource { aspect, mip, layer };
                let part = Part { space, flags: bind.flags, block };
                self.add(image.image, part, bind.memory, bind.memory_offset);
            }
        }
    }

    fn add(&mut self, resource: Id, part: Part, memory: Id, offset: u64) {
        self.count += 1;
        let bind = Bind { number: self.count, memory, offset };
        self.binds.entry(resource).or_default().insert(part, bind);
    }

    pub fn forget(&mut self, id: Id, ty: HandleType) {
        match ty {
            HandleType::BUFFER | HandleType::IMAGE => drop(self.binds.remove(&id)),
            HandleType::DEVICE => _ = self.queues.remove(&id),
            _ => {}
        }
    }

    fn in_order(&self, resource: Id) -> Vec<(&Part, &Bind)> {
        let mut binds = Vec::from_iter(self.binds.get(&resource).into_iter().flatten());
        binds.sort_unstable_by_key(|(_, bind)| bind.number);
        binds
    }

    /// The bytes of a buffer that have memory.
    pub fn resident(&self, buffer: Id, made: &Made) -> RangeSet<u64> {
        let mut bytes = RangeSet::new();
        for (Part { block: [part, ..], .. }, bind) in self.in_order(buffer) {
            match made.has(bind.memory) {
                _ if part.is_empty() => {}
                true => bytes.insert(part.clone()),
                false => bytes.remove(part.clone()),
            }
        }
        bytes
    }

    /// The parts of an image's `levels` that may have memory.
    pub fn resident_regions(
        &self,
        image: Id,
        levels: Vec<Region>,
        format: &Format,
        made: &Made,
    ) -> Vec<Region> {
        let (mut opaque, mut tiles) = (0, BTreeMap::<_, Vec<_>>::new());
        for (part, _) in self.in_order(image).into_iter().filter(|it| made.has(it.1.memory)) {
            match part.space {
                Space::Subresource { aspect, mip, layer } => {
                    tiles.entry((mip, layer)).or_default().push((aspect, &part.block))
                }
                _ => opaque += part.block[0].end - part.block[0].start,
            }
        }
        let mut resident = Vec::new();
        for level in levels {
            // Opaque binds do not say which texels they back, but those cannot take more bytes.
            if (Region { layers: (0, 1), ..level }).bytes(format) <= opaque {
                resident.push(level);
                continue;
            }
            let (first, count) = level.layers;
            for (&(_, layer), tiles) in tiles.range((level.mip, first)..(level.mip, first + count))
            {
                // Depth and stencil may share their tiles, and a bind may then name either.
                let is_own = |aspect| aspect & level.aspect != 0 || format.planes.is_empty();
                resident.extend(tiles.iter().filter(|it| is_own(it.0)).map(|(_, block)| Region {
                    layers: (layer, 1),
                    corner: [0, 1, 2].map(|axis| block[axis].start as u32),
                    extent: [0, 1, 2].map(|axis| (block[axis].end - block[axis].start) as u32),
                    ..level
                }));
            }
        }
        resident
    }

    pub fn was_bound(&self, image: Id) -> bool {
        self.binds.contains_key(&image)
    }

    /// Whether a part of it is still bound to memory that has been freed, and must not be read.
    pub fn dangles(&self, image: Id, made: &Made) -> bool {
        let binds = self.in_order(image);
        let is_freed = |bind: &Bind| !bind.memory.is_null() && !made.has(bind.memory);
        binds.iter().enumerate().filter(|(_, it)| is_freed(it.1)).any(|(at, (part, _))| {
            let later = binds[at + 1..].iter().map(|it| it.0);
            let later = later.filter(|it| (it.space, it.flags) == (part.space, part.flags));
            let left = later.fold(vec![part.block.clone()], |left, taken| {
                left.into_iter().flat_map(|block| subtract(block, &taken.block)).collect()
            });
            !left.is_empty()
        })
    }

    pub fn write(&self, objects: &Objects, made: &Made, script: &mut Script) {
        for &resource in self.binds.keys().filter(|it| made.has(**it)) {
            let Some(queue) = self.queues.get(&objects.device_of(resource)) else { continue };
            // Overlapping binds of one call have no order, so each gets its own.
            for (part, bind) in self.in_order(resource) {
                let memory = if made.has(bind.memory) { bind.memory } else { Id::NULL };
                let info = part.bind_info(resource, memory, bind.offset);
                script.call("vkQueueBindSparse", json!({"queue": queue.id.0, "pBindInfo": [info]}));
                script.call("vkQueueWaitIdle", json!({"queue": queue.id.0}));
            }
        }
    }
}

impl Part {
    fn bind_info(&self, resource: Id, memory: Id, offset: u64) -> Value {
        let [(x, width), (y, height), (z, depth)] =
            self.block.clone().map(|axis| (axis.start, axis.end - axis.start));
        let bytes = json!({"resourceOffset": x, "size": width});
        let (array, subject, mut bind) = match self.space {
            Space::Buffer => ("pBufferBinds", "buffer", bytes),
            Space::Opaque => ("pImageOpaqueBinds", "image", bytes),
            Space::Subresource { aspect, mip, layer } => {
                let texels = json!({
                    "subresource": {"aspectMask": aspect, "mipLevel": mip, "arrayLayer": layer},
                    "offset": {"x": x, "y": y, "z": z},
                    "extent": {"width": width, "height": height, "depth": depth},
                });
                ("pImageBinds", "image", texels)
            }
        };
        (bind["memory"], bind["memoryOffset"]) = (memory.0.into(), offset.into());
        bind["flags"] = self.flags.into();
        json!({array: [{subject: resource.0, "pBinds": [bind]}]})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subtracting_leaves_what_lies_around() {
        let square = [0..4, 0..4, 0..1];
        assert_eq!(subtract(square.clone(), &[4..8, 0..4, 0..1]), std::slice::from_ref(&square));
        assert!(subtract(square.clone(), &[0..8, 0..4, 0..1]).is_empty());
        let left = [[0..1, 0..4, 0..1], [3..4, 0..4, 0..1], [1..3, 0..2, 0..1]];
        assert_eq!(subtract(square, &[1..3, 2..9, 0..1]), left);
    }
}
