//! An image subresource's layout, and what it holds.
//!
//! | It holds | overwritten | drawn to | discarded | read |
//! |---|---|---|---|---|
//! | `Never` | `Held` | `Held`, unsure | `Never` | **uninitialised** |
//! | `Held` | `Held` | `Held` | `Lost` | |
//! | `Lost` | `Held` | `Held`, unsure | `Lost` | **discarded** |
//! | `Unknown` | `Held` | `Held`, unsure | `Unknown` | |
//!
//! A draw or shader write covers who knows what, so its data is held *unsurely*, and losing that is
//! never an error. Contents can differ inside a subresource: a few patches lie over a base, and one
//! too many makes it all unknown.

use super::fault::{Discard, Kind, LayoutMismatch, Retransition, Uninitialized};
use super::site::{Origin, Site};
use crate::lower::image::{Image, canonical_layout};
use crate::range::Area;
use crate::schema::vk;

const MAX_PATCHES: usize = 4;
/// Stands for a layout that is not known, not stated or not changed.
pub const NO_LAYOUT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reader {
    Transfer,
    Resolve,
    Present,
    /// `LOAD_OP_LOAD`, in a pass that draws to the attachment or else only stores it again.
    Load {
        is_drawn_to: bool,
    },
    /// A blend, depth test or stencil test; `is_sure` unless the shader's output can cancel it.
    Blend {
        is_sure: bool,
    },
    /// Vertices, indices or indirect commands.
    Input,
    Shader {
        is_unconditional: bool,
        is_one_subresource: bool,
    },
}

impl Reader {
    /// Whether it is certain to read the very texels in question.
    pub fn is_certain(self) -> bool {
        match self {
            Self::Blend { is_sure } => is_sure,
            Self::Shader { is_unconditional, is_one_subresource } => {
                is_unconditional && is_one_subresource
            }
            _ => true,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Discarder {
    Barrier,
    InitialLayout,
    /// The same, where a clear or `DONT_CARE` shows that the contents are not wanted.
    UnwantedInitialLayout,
    LoadOp,
    StoreOp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    None,
    Read(Reader),
    Overwrite {
        is_rendered: bool,
    },
    Draw,
    Discard(Discarder),
    /// It may have been written in ways that cannot be followed.
    Forget,
    /// The same goes for its layout.
    ForgetAll,
}

/// What one command does to some subresources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// The layout that the command says they are in.
    pub expects: u32,
    pub becomes: u32,
    /// The layout that they were in, where the recording knows and its submit will not.
    pub was: u32,
    pub effect: Effect,
    pub area: Area,
    pub is_descriptor: bool,
}

impl Operation {
    #[inline]
    pub fn new(expects: u32, effect: Effect, area: Area) -> Self {
        Self { expects, becomes: NO_LAYOUT, was: NO_LAYOUT, effect, area, is_descriptor: false }
    }

    #[inline]
    pub fn transition([from, to]: [u32; 2], discarder: Discarder) -> Self {
        let kept = Self { becomes: to, ..Self::new(from, Effect::None, Area::WHOLE) };
        match from {
            vk::IMAGE_LAYOUT_UNDEFINED => {
                Self { expects: NO_LAYOUT, effect: Effect::Discard(discarder), ..kept }
            }
            _ => kept,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub value: u32,
    pub set_by: Option<Site>,
}

impl Layout {
    pub const UNKNOWN: Self = Self { value: NO_LAYOUT, set_by: None };

    /// Checks the layout that an operation expects of subresource `number`, and applies its change.
    #[inline]
    pub fn apply(
        &mut self,
        operation: &Operation,
        image: &Image,
        number: u64,
        site: &Site,
    ) -> Option<Kind> {
        let (stated, actual) = (operation.expects, self.value);
        let may_differ = stated != actual && stated != NO_LAYOUT && actual != NO_LAYOUT;
        let fault = may_differ.then(|| self.mismatch(operation, image, number)).flatten();
        if operation.becomes != NO_LAYOUT {
            *self = Self { value: operation.becomes, set_by: Some(*site) };
        } else if operation.effect == Effect::ForgetAll {
            *self = Self::UNKNOWN;
        }
        fault
    }

    #[cold]
    fn mismatch(&self, operation: &Operation, image: &Image, number: u64) -> Option<Kind> {
        let [stated, actual] =
            [operation.expects, self.value].map(|it| canonical_layout(it, image.aspect_at(number)));
        // A view may span levels that have yet to arrive, or the one being rendered to.
        let is_beside = matches!(
            operation.effect,
            Effect::Read(Reader::Shader { is_one_subresource: false, .. })
        ) && actual == vk::IMAGE_LAYOUT_ATTACHMENT_OPTIMAL;
        let is_excused = operation.is_descriptor
            && (is_beside || actual == vk::IMAGE_LAYOUT_UNDEFINED && image.count() > 1);
        (stated != actual && !is_excused).then_some(Kind::Layout(LayoutMismatch {
            stated: operation.expects,
            actual: self.value,
            set_by: self.set_by,
            is_transition: operation.becomes != NO_LAYOUT,
            is_descriptor: operation.is_descriptor,
        }))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Data {
    pub write: Site,
    pub is_sure: bool,
    is_rendered: bool,
}

/// How data was lost.
#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub data: Data,
    pub at: Origin,
    pub by: Discarder,
    /// The layout that would have kept it, if known.
    pub layout: u32,
}

#[derive(Clone, Debug, PartialEq)]
enum Fill {
    Never,
    Held(Data),
    Lost(Loss),
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    base: Fill,
    /// Later ones lie on top.
    patches: Vec<(Area, Fill)>,
}

/// The call behind an operation, and what is known around it.
pub struct Circumstances<'a> {
    pub at: &'a Origin,
    /// The layout before the operation.
    pub layout: u32,
    /// No subresource of the image has been written.
    pub is_all_unwritten: bool,
}

impl Contents {
    pub const NEVER: Self = Self { base: Fill::Never, patches: Vec::new() };
    pub const UNKNOWN: Self = Self { base: Fill::Unknown, patches: Vec::new() };

    pub fn is_unwritten(&self) -> bool {
        *self == Self::NEVER
    }

    /// Applies an operation that needs no thought, and returns whether it was one.
    #[inline]
    pub fn apply_plainly(&mut self, operation: &Operation, site: &Site) -> bool {
        let (Fill::Held(data), true) = (&mut self.base, self.patches.is_empty()) else {
            return false;
        };
        match operation.effect {
            Effect::None | Effect::Read(_) => {}
            Effect::Overwrite { is_rendered } if operation.area.is_whole() => {
                *data = Data { write: *site, is_sure: true, is_rendered }
            }
            _ => return false,
        }
        true
    }

    /// Puts the discards that it remembers inside the labels of their queue or primary.
    pub fn relabel(&mut self, outer: &super::site::Labels) {
        for fill in self.fills_mut() {
            if let Fill::Lost(loss) = fill {
                loss.at.labels = loss.at.labels.under(outer);
            }
        }
    }

    /// Returns the call to change and what is wrong, if anything is.
    #[inline]
    pub fn apply(
        &mut self,
        operation: &Operation,
        around: &Circumstances,
    ) -> Option<(Origin, Kind)> {
        let (area, write) = (operation.area, around.at.site);
        match operation.effect {
            Effect::None => {}
            Effect::Read(reader) => return self.read(area, reader, around),
            Effect::Overwrite { is_rendered } => {
                self.cover(area, Fill::Held(Data { write, is_sure: true, is_rendered }))
            }
            Effect::Draw => {
                let is_sure = self
                    .showing(area)
                    .all(|(_, fill)| matches!(fill, Fill::Held(data) if data.is_sure));
                if area.is_whole() || !is_sure {
                    self.cover(area, Fill::Held(Data { write, is_sure, is_rendered: true }));
                }
            }
            Effect::Discard(by) => return self.discard(area, by, around),
            Effect::Forget | Effect::ForgetAll => *self = Self::UNKNOWN,
        }
        None
    }

    fn fills_mut(&mut self) -> impl Iterator<Item = &mut Fill> {
        std::iter::once(&mut self.base).chain(self.patches.iter_mut().map(|patch| &mut patch.1))
    }

    /// The fills that can be seen somewhere in `area`, each with the position of the next patch.
    #[inline]
    fn showing(&self, area: Area) -> impl Iterator<Item = (usize, &Fill)> {
        let layers = std::iter::once((Area::WHOLE, &self.base))
            .chain(self.patches.iter().map(|it| (it.0, &it.1)));
        layers.enumerate().filter_map(move |(next, (own, fill))| {
            own.common(area)
                .shows_through(self.patches[next..].iter().map(|it| it.0))
                .then_some((next, fill))
        })
    }

    #[inline]
    fn cover(&mut self, area: Area, fill: Fill) {
        self.patches.retain(|patch| !area.contains(patch.0));
        if area.is_whole() {
            self.base = fill;
        } else if self.patches.len() < MAX_PATCHES {
            self.patches.push((area, fill));
        } else {
            *self = Self::UNKNOWN;
        }
    }

    #[inline]
    fn discard(
        &mut self,
        area: Area,
        by: Discarder,
        around: &Circumstances,
    ) -> Option<(Origin, Kind)> {
        let lose = |data| Loss { data, at: around.at.clone(), by, layout: around.layout };
        let held = self
            .showing(area)
            .find_map(|(_, fill)| if let Fill::Held(data) = fill { Some(*data) } else { None })?;
        if area.is_whole() {
            for fill in self.fills_mut() {
                if let Fill::Held(data) = *fill {
                    *fill = Fill::Lost(lose(data));
                }
            }
        } else {
            let is_all_held = self.showing(area).all(|(_, fill)| matches!(fill, Fill::Held(_)));
            self.cover(area, if is_all_held { Fill::Lost(lose(held)) } else { Fill::Unknown });
        }
        let is_notable = matches!(by, Discarder::Barrier | Discarder::InitialLayout);
        is_notable.then(|| (around.at.clone(), Kind::Retransition(Retransition(lose(held)))))
    }

    #[inline]
    fn read(&self, area: Area, reader: Reader, around: &Circumstances) -> Option<(Origin, Kind)> {
        if self.patches.is_empty() && matches!(self.base, Fill::Held(_) | Fill::Unknown) {
            return None;
        }
        let lost = self.showing(area).find_map(|(next, fill)| match fill {
            Fill::Lost(loss) if self.misses(loss, next, reader) => Some(loss),
            _ => None,
        });
        if let Some(loss) = lost {
            // A shader that reads a partly rewritten subresource may keep to that part.
            let reader = match reader {
                Reader::Shader { is_unconditional, .. } if !self.patches.is_empty() => {
                    Reader::Shader { is_unconditional, is_one_subresource: false }
                }
                _ => reader,
            };
            return Some((
                loss.at.clone(),
                Kind::Discard(Discard { loss: loss.clone(), read: around.at.site, reader }),
            ));
        }
        let is_uninitialized = match reader {
            Reader::Load { is_drawn_to: true } | Reader::Blend { is_sure: false } => false,
            Reader::Shader { is_unconditional, is_one_subresource } => {
                is_unconditional
                    && self.is_unwritten()
                    && (is_one_subresource || around.is_all_unwritten)
            }
            // Whole images are routinely copied or kept although only a part is in use.
            _ => self.showing(area).all(|(_, fill)| *fill == Fill::Never),
        };
        is_uninitialized.then(|| (around.at.clone(), Kind::Uninitialized(Uninitialized(reader))))
    }

    /// Whether a reader has reason to miss lost data that lies under the patches from `next` on.
    fn misses(&self, loss: &Loss, next: usize, reader: Reader) -> bool {
        let is_viewport = |(area, fill): &(Area, Fill)| {
            area.starts_at_origin() && matches!(fill, Fill::Held(data) if data.is_rendered)
        };
        match reader {
            // Loading what was only drawn is the usual start of drawing all of it again.
            Reader::Load { is_drawn_to: true } | Reader::Blend { is_sure: false } => {
                loss.data.is_sure
            }
            // A target whose render area has shrunk is sampled only there.
            Reader::Shader { .. } => {
                let (below, above) = self.patches.split_at(next);
                above.is_empty()
                    || !above.iter().all(is_viewport)
                    || below.last().is_some_and(|it| !it.0.starts_at_origin())
            }
            _ => true,
        }
    }
}
