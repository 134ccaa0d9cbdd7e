//! Which queue family owns each range of an exclusive resource.
//!
//! Only contents that the device wrote have an owner. A family that overwrites or discards them takes
//! over without a transfer, as Vulkan allows.

use crate::range::{EVERYTHING, RangeMap, Span};
use crate::schema::vk;
use crate::state::fault::Ownership;
use crate::state::recording::Transfer;
use crate::state::site::Site;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Since this call.
    Family(u32, Site),
    Released(Transfer, Site),
}

/// The first part of `span` that `family` may not read, and why.
pub fn check_read(owners: &RangeMap<Owner>, span: &Span, family: u32) -> Option<(Span, Ownership)> {
    owners.get(span).find_map(|(span, owner)| match *owner {
        Owner::Family(owner, _) if owner == family => None,
        Owner::Family(owner, taken) => {
            Some((span, Ownership::NotTransferred { families: [owner, family], taken }))
        }
        Owner::Released(Transfer { families, .. }, release) => {
            Some((span, Ownership::NotAcquired { families, release }))
        }
    })
}

pub fn has_some(owners: &RangeMap<Owner>, family: u32) -> bool {
    owners.get(&EVERYTHING).any(|it| matches!(*it.1, Owner::Family(owner, _) if owner == family))
}

pub fn take(
    owners: &mut RangeMap<Owner>,
    span: &Span,
    family: u32,
    site: impl FnOnce() -> Option<Site>,
) {
    let is_own = |(known, owner): (Span, &Owner)| {
        known == *span && matches!(owner, Owner::Family(it, _) if *it == family)
    };
    if !owners.get(span).next().is_some_and(is_own)
        && let Some(site) = site()
    {
        owners.set(span, Owner::Family(family, site));
    }
}

/// Applies one half of a transfer. An acquire must match the last release.
pub fn transfer(
    owners: &mut RangeMap<Owner>,
    span: &Span,
    half: Transfer,
    site: Site,
) -> Option<(Span, Ownership)> {
    let Transfer { families, layouts, is_release } = half;
    if families
        .iter()
        .any(|it| matches!(*it, vk::QUEUE_FAMILY_EXTERNAL | vk::QUEUE_FAMILY_FOREIGN_EXT))
    {
        owners.remove(span);
        return None;
    }
    let needs_release = !is_release && layouts[0] != vk::IMAGE_LAYOUT_UNDEFINED;
    let fault = owners.get(span).filter(|_| needs_release).find_map(|(span, owner)| match *owner {
        Owner::Family(owner, _) if owner == families[1] => None,
        Owner::Family(_, taken) => Some((span, Ownership::NotReleased { families, taken })),
        Owner::Released(it, _) if (it.families, it.layouts) == (families, layouts) => None,
        Owner::Released(it, release) => Some((
            span,
            Ownership::Unmatched { families: it.families, layouts: it.layouts, release },
        )),
    });
    owners.set(
        span,
        if is_release { Owner::Released(half, site) } else { Owner::Family(families[1], site) },
    );
    fault
}
