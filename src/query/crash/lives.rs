//! Each object of a dump, with its story, and who held which addresses when.

use crate::codec::{Id, Value};
use crate::crash::dump::Binding;
use crate::crash::{Dump, commands};
use crate::finding::ObjectRef;
use crate::format::annotation::StackId;
use crate::schema::{Command, HandleType, Lifecycle, Op, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::ops::Range;

/// A call, and its place in time.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub serial: u64,
    pub frame: u32,
    pub command: &'static Command,
    pub stack: StackId,
}

pub struct Life {
    pub ty: HandleType,
    pub name: Option<String>,
    pub created: Moment,
    /// The position of the log that made it.
    pub log: usize,
    pub size: Option<u64>,
    /// What it cannot be used without: a view's image or buffer, a resource's memory.
    pub rests_on: Id,
    /// Later calls, with what each did.
    pub story: Vec<(Moment, String)>,
    pub destroyed: Option<Moment>,
    /// A semaphore that something outside the device may signal.
    pub is_shared: bool,
    address: Option<(Moment, u64)>,
}

/// One object's hold on a range of addresses.
#[derive(Clone, Debug)]
pub struct Tenancy {
    /// Null for an object that the dump does not know, which the driver may still name.
    pub object: Id,
    pub ty: Option<HandleType>,
    pub range: Range<u64>,
    /// A serial and a frame.
    pub from: (u64, u32),
    pub until: Option<(u64, u32)>,
    pub is_internal: bool,
    pub is_from_driver: bool,
}

#[derive(Default)]
pub struct Lives {
    pub all: BTreeMap<Id, Life>,
    /// Oldest first.
    pub tenancies: Vec<Tenancy>,
}

pub fn id_of(value: &Value) -> Id {
    Id(value.scalar().unwrap_or(0))
}

/// The links of a struct's `pNext` chain.
pub fn chain<'a, 'b>(value: &'b Value<'a>) -> impl Iterator<Item = (&'static str, &'b Value<'a>)> {
    let links = std::iter::successors(Some(value.get("pNext")), |link| Some(link.get("pNext")));
    links.map_while(
        |link| if let Value::Struct(name, _) = link { Some((*name, link)) } else { None },
    )
}

impl Lives {
    pub fn new(dump: &Dump) -> Self {
        let mut lives = Self::default();
        for (position, log) in dump.logs.iter().enumerate() {
            if let Some((command, payload, stack)) = log.call() {
                let moment = Moment { serial: log.serial, frame: log.frame, command, stack };
                lives.take_in(position, moment, payload);
            }
        }
        lives.tenancies = lives.reported_tenancies(dump);
        let reported: FxHashSet<Id> = lives.tenancies.iter().map(|it| it.object).collect();
        let asked =
            lives.all.iter().filter(|it| !reported.contains(it.0)).filter_map(|(id, life)| {
                let (moment, address) = life.address?;
                Some(Tenancy {
                    object: *id,
                    ty: Some(life.ty),
                    range: address..address.saturating_add(life.size?),
                    from: (moment.serial, moment.frame),
                    until: lives.end_of(*id).map(|(_, end)| (end.serial, end.frame)),
                    is_internal: false,
                    is_from_driver: false,
                })
            });
        lives.tenancies.extend(Vec::from_iter(asked));
        lives.tenancies.sort_by_key(|tenancy| tenancy.from);
        lives
    }

    fn take_in(&mut self, log: usize, moment: Moment, payload: &[u8]) -> Option<()> {
        let (command, handles) = (moment.command, commands::handles(moment.command, payload));
        if let Lifecycle::Destroys(position) = command.lifecycle {
            let parameter = &command.parameters[usize::from(position)];
            for (_, id) in handles.iter().filter(|handle| handle.0.name == parameter.name) {
                self.all.entry(*id).and_modify(|life| life.destroyed = Some(moment));
            }
            return None;
        }
        // Shaders are large as trees, and say nothing that is needed here.
        let call = match command.name.contains("Shader") {
            true => Value::Null,
            false => Value::of_call(command, payload).ok()?,
        };
        let info = call.get("pCreateInfo");
        for (field, id) in handles.iter().filter(|handle| handle.0.output) {
            let Type::Handle(ty) = field.ty else { continue };
            let size = info.get("size").scalar();
            self.all.entry(*id).or_insert(Life {
                ty,
                name: None,
                created: moment,
                log,
                size: size.or(call.get("pAllocateInfo").get("allocationSize").scalar()),
                rests_on: id_of(info.get("image")).max(id_of(info.get("buffer"))),
                story: Vec::new(),
                destroyed: None,
                is_shared: chain(info).any(|link| link.0 == "VkExportSemaphoreCreateInfo"),
                address: None,
            });
        }
        match command.op {
            Op::BindBufferMemory | Op::BindImageMemory => self.bind(moment, &call),
            Op::BindBufferMemory2 | Op::BindImageMemory2 => {
                call.get("pBindInfos").elements().iter().for_each(|info| self.bind(moment, info))
            }
            op => {
                let life = self.all.get_mut(&handles.get(1)?.1)?;
                let step = match op {
                    Op::SetDebugUtilsObjectNameEXT | Op::DebugMarkerSetObjectNameEXT => {
                        let Value::Text(name) = call.get("pNameInfo").get("pObjectName") else {
                            return None;
                        };
                        format!(
                            "named '{}'",
                            life.name.insert(String::from_utf8_lossy(name).into())
                        )
                    }
                    Op::GetBufferDeviceAddress | Op::GetAccelerationStructureDeviceAddressKHR => {
                        let address = call.get("result").scalar()?;
                        life.address = Some((moment, address));
                        format!("its address is {address:#x}")
                    }
                    Op::ImportSemaphoreFdKHR | Op::ImportSemaphoreWin32HandleKHR => {
                        life.is_shared = true;
                        "imported".into()
                    }
                    _ => return None,
                };
                life.story.push((moment, step));
            }
        }
        Some(())
    }

    fn bind(&mut self, moment: Moment, info: &Value) {
        let (memory, offset) = (id_of(info.get("memory")), info.get("memoryOffset").scalar());
        let step = format!("bound to {} at offset {}", self.object(memory), offset.unwrap_or(0));
        if let Some(life) =
            self.all.get_mut(&id_of(info.get("image")).max(id_of(info.get("buffer"))))
        {
            life.rests_on = memory;
            life.story.push((moment, step));
        }
    }

    fn reported_tenancies(&self, dump: &Dump) -> Vec<Tenancy> {
        let mut by_handle: FxHashMap<_, Vec<(Id, &Life)>> = FxHashMap::default();
        for (id, life) in &self.all {
            let key = (life.ty.get().object_type, dump.logs[life.log].word);
            by_handle.entry(key).or_default().push((*id, life));
        }
        // Handles recur, and a report may come from inside the call that makes its object.
        let object_of = |binding: &Binding| {
            let holders = by_handle.get(&(binding.object_type, binding.handle))?;
            holders.iter().find(|it| it.1.destroyed.is_none_or(|end| end.serial > binding.serial))
        };
        let (mut tenancies, mut open) = (Vec::<Tenancy>::new(), FxHashMap::default());
        for binding in &dump.bindings {
            let (key, now) = ((binding.handle, binding.address), (binding.serial, binding.frame));
            if binding.is_bound {
                open.insert(key, tenancies.len());
                tenancies.push(Tenancy {
                    object: object_of(binding).map_or(Id::NULL, |holder| holder.0),
                    ty: HandleType::from_object_type(binding.object_type),
                    range: binding.address..binding.address.saturating_add(binding.size),
                    from: now,
                    until: None,
                    is_internal: binding.is_internal,
                    is_from_driver: true,
                });
            } else if let Some(at) = open.remove(&key) {
                tenancies[at].until = Some(now);
            }
        }
        // The layer may keep a destroy from the driver for a while.
        for tenancy in &mut tenancies {
            let ended = self.end_of(tenancy.object).map(|(_, end)| (end.serial, end.frame));
            tenancy.until = tenancy.until.into_iter().chain(ended).min();
        }
        tenancies
    }

    /// The object, then what it rests on, and so on.
    pub fn footing(&self, id: Id) -> impl Iterator<Item = (Id, &Life)> {
        let known = |id: Id| Some((id, self.all.get(&id)?));
        // A damaged dump could have a cycle.
        std::iter::successors(known(id), move |(_, life)| known(life.rests_on)).take(4)
    }

    /// The first destroy that made an object unusable, and whose it was.
    pub fn end_of(&self, id: Id) -> Option<(Id, Moment)> {
        let ends = self.footing(id).filter_map(|(id, life)| Some((id, life.destroyed?)));
        ends.min_by_key(|end| end.1.serial)
    }

    /// The latest tenant of an address, preferring a live one, and a resource to its memory.
    pub fn tenant_of(&self, address: u64) -> Option<&Tenancy> {
        let tenants = self.tenancies.iter().filter(|tenancy| tenancy.range.contains(&address));
        tenants.max_by_key(|it| (it.until.is_none(), it.from))
    }

    pub fn object(&self, id: Id) -> ObjectRef {
        let life = self.all.get(&id);
        let kind = life.map_or("object", |life| life.ty.get().name).into();
        let name = life.and_then(|life| life.name.clone());
        ObjectRef { id: id.0, kind, name, subresource: None, bytes: None }
    }

    /// The call that made an object, and which of that call's objects it is.
    pub fn creation<'a>(&self, dump: &'a Dump, id: Id) -> Option<(Value<'a>, usize)> {
        let (command, payload, _) = dump.logs[self.all.get(&id)?.log].call()?;
        let call = Value::of_call(command, payload).ok()?;
        let made = call.get(command.parameters.last()?.name).elements();
        let position = made.iter().position(|made| id_of(made) == id).unwrap_or(0);
        Some((call, position))
    }
}
