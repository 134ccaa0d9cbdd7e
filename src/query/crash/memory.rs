//! Page faults with the owners of their addresses, and objects with their timelines.

use super::events::arguments;
use super::lives::Tenancy;
use super::{Crash, Hex, Site};
use crate::codec::Id;
use crate::crash::dump::FaultAddress;
use crate::finding::ObjectRef;
use crate::query::registry::{enum_name, flag_names};
use crate::schema::{EnumId, HandleType};
use serde::Serialize;
use wildmatch::WildMatch;

/// How many owners are shown on each side of a fault.
const NEIGHBOURS: usize = 2;

/// An object's hold on a range of addresses.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Owner {
    /// Its id is 0 if only the driver knows it.
    pub object: ObjectRef,
    pub address: Hex,
    pub size: u64,
    pub from_frame: u32,
    pub until_frame: Option<u32>,
    /// The call that destroyed it or freed its memory.
    pub ended_by: Option<Site>,
    /// The driver's own memory for the object.
    pub is_internal: bool,
    /// From the driver's binding reports, and not from `vkGetBufferDeviceAddress`.
    pub is_from_driver: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PageFault {
    /// A `VkDeviceFaultAddressTypeKHR`.
    pub kind: String,
    /// The fault lies somewhere from `first` to `last`.
    pub first: Hex,
    pub last: Hex,
    /// All that ever held a part of that range, oldest first.
    pub owners: Vec<Owner>,
    /// The nearest below and above, by address.
    pub neighbours: Vec<Owner>,
}

/// What the driver said.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Faults {
    pub reports: Vec<String>,
    pub page_faults: Vec<PageFault>,
    pub abort_messages: Vec<String>,
    pub vendor_binary_size: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StoryStep {
    pub what: String,
    #[serde(flatten)]
    pub site: Site,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ObjectStory {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub size: Option<u64>,
    pub is_destroyed: bool,
    /// What is known of a timeline semaphore's value, as decimal text.
    pub value: Option<String>,
    /// The arguments of the call that made it.
    pub created_with: serde_json::Value,
    pub addresses: Vec<Owner>,
    pub timeline: Vec<StoryStep>,
}

/// Its text, then any other bytes in hexadecimal. Nothing says how they are laid out.
fn abort_text(message: &[u8]) -> String {
    let end = message.iter().position(|byte| *byte == 0).unwrap_or(message.len());
    match (std::str::from_utf8(&message[..end]), message.get(end + 1..).unwrap_or_default()) {
        (Ok(text), []) => text.into(),
        (Ok(text), rest) if !text.is_empty() => format!("{text} [{}]", hex::encode(rest)),
        _ => format!("[{}]", hex::encode(message)),
    }
}

impl Crash {
    pub fn faults(&self) -> Faults {
        let mut reports = Vec::new();
        for fault in &self.dump.faults {
            let flags = flag_names(Some(EnumId::DEVICE_FAULT_FLAG_BITS_KHR), fault.flags.into());
            let flags = if fault.flags == 0 { String::new() } else { format!(" ({flags})") };
            reports.push(format!("{}{flags}", fault.description));
            reports.extend(fault.vendor.iter().map(|it| {
                format!("{} (vendor code {:#x}, data {:#x})", it.description, it.code, it.data)
            }));
        }
        reports.retain(|report| !report.is_empty());
        Faults {
            reports,
            page_faults: self
                .dump
                .faults
                .iter()
                .flat_map(|it| &it.addresses)
                .map(|it| self.page_fault(it))
                .collect(),
            abort_messages: self.dump.abort_messages.iter().map(|it| abort_text(&it.0)).collect(),
            vendor_binary_size: self.dump.vendor_binary.len(),
        }
    }

    pub(super) fn page_fault(&self, fault: &FaultAddress) -> PageFault {
        let (first, last) = fault.range().into_inner();
        let all = || self.lives.tenancies.iter();
        let mut below = Vec::from_iter(all().filter(|it| it.range.end <= first));
        let mut above = Vec::from_iter(all().filter(|it| it.range.start > last));
        below.sort_by_key(|it| it.range.end);
        above.sort_by_key(|it| it.range.start);
        let nearest = below[below.len().saturating_sub(NEIGHBOURS)..]
            .iter()
            .chain(above.iter().take(NEIGHBOURS));
        PageFault {
            kind: enum_name(EnumId::DEVICE_FAULT_ADDRESS_TYPE_KHR, fault.kind),
            first: Hex(first),
            last: Hex(last),
            owners: all()
                .filter(|it| it.range.start <= last && first < it.range.end)
                .map(|it| self.owner(it))
                .collect(),
            neighbours: nearest.map(|it| self.owner(it)).collect(),
        }
    }

    pub(super) fn owner(&self, tenancy: &Tenancy) -> Owner {
        let kind = tenancy.ty.map_or("object", |ty| ty.get().name).into();
        Owner {
            object: ObjectRef { kind, ..self.lives.object(tenancy.object) },
            address: Hex(tenancy.range.start),
            size: tenancy.range.end - tenancy.range.start,
            from_frame: tenancy.from.1,
            until_frame: tenancy.until.map(|until| until.1),
            ended_by: self.lives.end_of(tenancy.object).map(|(_, end)| self.site(end)),
            is_internal: tenancy.is_internal,
            is_from_driver: tenancy.is_from_driver,
        }
    }

    /// The objects that were alive or lately destroyed, in the order of their creation. `wanted` is
    /// an id, or a debug name or type with `*` and `?` as wildcards.
    pub fn find(&self, wanted: Option<&str>, only_resources: bool) -> Vec<Id> {
        use HandleType as Ty;
        let pattern = wanted.map(WildMatch::new_case_insensitive);
        let found = self.lives.all.iter().filter(|(id, life)| {
            let names =
                [&id.0.to_string(), life.ty.get().name, life.name.as_deref().unwrap_or_default()];
            let is_resource = matches!(
                life.ty,
                Ty::BUFFER | Ty::IMAGE | Ty::DEVICE_MEMORY | Ty::ACCELERATION_STRUCTURE_KHR
            );
            (is_resource || !only_resources)
                && pattern
                    .as_ref()
                    .is_none_or(|pattern| names.iter().any(|name| pattern.matches(name)))
        });
        found.map(|(id, _)| *id).collect()
    }

    pub fn story(&self, id: Id) -> Option<ObjectStory> {
        let life = self.lives.all.get(&id)?;
        let mut steps = life.story.clone();
        steps.push((life.created, "created".into()));
        steps.extend(self.lives.footing(id).filter_map(|(part, it)| {
            let what = if part == id {
                "destroyed".into()
            } else {
                format!("lost {}", self.lives.object(part))
            };
            Some((it.destroyed?, what))
        }));
        steps.sort_by_key(|step| step.0.serial);
        let (command, payload, _) = self.dump.logs[life.log].call()?;
        Some(ObjectStory {
            object: self.lives.object(id),
            size: life.size,
            is_destroyed: life.destroyed.is_some(),
            value: super::work::timeline_value(&self.dump, &self.lives, id)
                .map(|it| it.to_string()),
            created_with: arguments(command, payload),
            addresses: self
                .lives
                .tenancies
                .iter()
                .filter(|it| it.object == id)
                .map(|it| self.owner(it))
                .collect(),
            timeline: steps
                .into_iter()
                .map(|(moment, what)| StoryStep { what, site: self.site(moment) })
                .collect(),
        })
    }
}
