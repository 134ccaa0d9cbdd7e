//! What the stream has shown so far: objects, contents, queues and what has completed.
//!
//! State lives at two levels.
//!
//! A command buffer is followed as it is recorded ([`record`]), alone and on the recording thread.
//! Whatever its own commands settle is checked there and then. What depends on the state it will be
//! submitted into is left in its [`recording`] as steps: the first accesses to each range, and the
//! state it leaves behind.
//!
//! The [`world`] takes the calls that have a place in the stream's order. At a submit it replays those
//! steps on each resource's real state, so a submit costs per distinct range and not per command.
//!
//! Both levels use the same three pieces: [`order`] holds the dependencies, [`hazard`] the last
//! accesses, and [`contents`] an image's layouts and what it holds. They report facts, as
//! [`fault::Fault`]s; wording and folding them is the rules' business.

pub mod contents;
pub mod descriptors;
pub mod effects;
pub mod fault;
pub mod hazard;
pub mod lock;
pub mod object;
pub mod order;
pub mod record;
pub mod recording;
pub mod site;
mod sweeps;
pub mod world;

use crate::codec::Id;
use fault::{Dead, Fault, Kind};
use object::{Cache, Object, Objects};
use site::{Origin, Site};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Without rules, only what [`effects`] needs is followed.
    pub rules: bool,
    pub memory_effects: bool,
    pub keeps_history: bool,
}

/// What one call works with.
pub struct Env<'a> {
    pub settings: Settings,
    pub site: Site,
    pub objects: &'a Objects,
    pub cache: &'a mut Cache,
    pub faults: &'a mut Vec<Fault>,
}

impl Env<'_> {
    pub fn reborrow(&mut self) -> Env<'_> {
        let Self { settings, site, objects, .. } = *self;
        Env { settings, site, objects, cache: self.cache, faults: self.faults }
    }

    /// An object that the call names, if it is alive. A dead one is reported.
    #[inline]
    pub fn live(&mut self, id: Id) -> Option<&Arc<Object>> {
        let object = self.cache.get(self.objects, id)?;
        if !object.is_dead() {
            return Some(object);
        }
        self.faults.push(Fault::new(Origin::bare(self.site), object, Kind::Dead(Dead::default())));
        None
    }

    /// An object, dead or alive, without a report.
    #[inline]
    pub fn peek(&mut self, id: Id) -> Option<&Arc<Object>> {
        self.cache.get(self.objects, id)
    }
}
