//! Handle values to ids, readable from any thread without a lock.
//!
//! Handles are not wrapped, so every call looks its handles up here. A destroyed object stays in the
//! table until the driver reuses its value or many others have died, so that a late use is recorded
//! with the dead id. Slots never move except in a rebuild, which readers detect by a version.

use super::sync::{AtomicU32, AtomicU64, AtomicUsize, Mutex, fence};
use crate::codec::Id;
use crate::prefetch;
use crate::schema::HandleType;
use once_cell::sync::OnceCell;
use rustc_hash::FxHashMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub type HandleTable = Table<1024, { 4 << 10 }>;

/// A handle value means something only within its type and, for most types, its device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    raw: u64,
    /// The scope, then the type in the low byte.
    kind: u64,
}

impl Key {
    /// `raw` is not 0.
    #[inline]
    pub fn new(scope: u32, ty: HandleType, raw: u64) -> Self {
        Self { raw, kind: u64::from(scope) << 8 | u64::from(ty.0) }
    }

    #[inline]
    fn home(self, capacity: usize) -> usize {
        let mixed = (self.raw ^ self.kind.rotate_right(16)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed >> 32) as usize & (capacity - 1)
    }
}

/// What takes objects with it when it ends, with no call that names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// An instance or a device.
    Scope(u32),
    /// A pool or a swapchain.
    Object(Id),
}

/// One cache line, so that creating or destroying an object misses the cache once.
#[derive(Default)]
#[repr(align(64))]
struct Slot {
    /// 0 while the slot is free. It is stored last.
    raw: AtomicU64,
    kind: AtomicU64,
    id: AtomicU64,
    /// Free for the caller's use.
    note: AtomicU32,
    /// Its [`Life`], which only writers use.
    owner: AtomicU64,
    died: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub id: Id,
    pub note: u32,
}

/// What only writers need to know about a slot.
#[derive(Clone, Copy)]
struct Life {
    owner: Owner,
    /// How many deaths there had been with this one.
    died: Option<u64>,
}

#[derive(Default)]
struct Books {
    occupied: usize,
    last_id: u64,
    deaths: u64,
    /// For each owner that ended or was reset: the last id that it took with it, and when.
    ended: FxHashMap<Owner, (Id, u64)>,
    /// Later objects for which the driver returned a value that was still in use.
    duplicates: FxHashMap<Key, Vec<Id>>,
    /// The value that was last created or destroyed, by type.
    latest: [u64; 32],
}

impl Books {
    #[inline]
    fn death(&self, life: Life, key: Key, id: Id) -> Option<u64> {
        let taken_by = |owner| self.ended.get(&owner).filter(|end| id <= end.0).map(|end| end.1);
        let scope = Owner::Scope((key.kind >> 8) as u32);
        life.died.or_else(|| taken_by(life.owner)).or_else(|| taken_by(scope))
    }
}

/// `TOMBSTONES` of the most recently destroyed objects survive a rebuild.
pub struct Table<const FIRST_CAPACITY: usize, const TOMBSTONES: usize> {
    /// Each is twice the one before. Outgrown ones stay, since a reader may still be in them.
    arrays: [OnceCell<Box<[Slot]>>; 22],
    /// The address of the array in use, plus its position, for which the alignment leaves room.
    current: AtomicUsize,
    /// Odd during a rebuild.
    version: AtomicU64,
    books: Separate<Mutex<Books>>,
}

/// Keeps what writers change off the cache lines that every call reads.
#[derive(Default)]
#[repr(align(128))]
struct Separate<T>(T);

/// The slot that holds `key`, or else the free one where it would go.
#[inline]
fn probe(slots: &[Slot], key: Key) -> Result<usize, usize> {
    let mut at = key.home(slots.len());
    loop {
        match slots[at].raw.load(Acquire) {
            0 => return Err(at),
            raw if raw == key.raw && slots[at].kind.load(Relaxed) == key.kind => return Ok(at),
            _ => at = (at + 1) & (slots.len() - 1),
        }
    }
}

impl Slot {
    fn life(&self) -> Life {
        let word = self.owner.load(Relaxed);
        let owner = if word & 1 == 0 {
            Owner::Scope((word >> 1) as u32)
        } else {
            Owner::Object(Id(word >> 1))
        };
        Life { owner, died: Some(self.died.load(Relaxed)).filter(|died| *died != 0) }
    }

    fn set(&self, key: Key, found: Found, life: Life) {
        let owner = match life.owner {
            Owner::Scope(scope) => u64::from(scope) << 1,
            Owner::Object(id) => id.0 << 1 | 1,
        };
        self.owner.store(owner, Relaxed);
        self.died.store(life.died.unwrap_or(0), Relaxed);
        self.kind.store(key.kind, Relaxed);
        self.id.store(found.id.0, Relaxed);
        self.note.store(found.note, Relaxed);
        self.raw.store(key.raw, Release);
    }

    #[inline]
    fn found(&self) -> Found {
        Found { id: Id(self.id.load(Relaxed)), note: self.note.load(Relaxed) }
    }
}

impl<const FIRST_CAPACITY: usize, const TOMBSTONES: usize> Default
    for Table<FIRST_CAPACITY, TOMBSTONES>
{
    fn default() -> Self {
        let (arrays, current, version, books) = Default::default();
        let table = Self { arrays, current, version, books };
        table.switch_to(0);
        table
    }
}

impl<const FIRST_CAPACITY: usize, const TOMBSTONES: usize> Table<FIRST_CAPACITY, TOMBSTONES> {
    #[inline(always)]
    fn slots(&self) -> &[Slot] {
        let current = self.current.load(Acquire);
        let level = current % align_of::<Slot>();
        // SAFETY: `switch_to` stored an array of this length, which lives as long as the table.
        unsafe {
            std::slice::from_raw_parts((current - level) as *const Slot, FIRST_CAPACITY << level)
        }
    }

    pub fn capacity(&self) -> usize {
        self.slots().len()
    }

    fn switch_to(&self, level: usize) {
        let empty = || (0..FIRST_CAPACITY << level).map(|_| Slot::default()).collect();
        self.current
            .store(self.arrays[level].get_or_init(empty).as_ptr() as usize + level, Release);
    }

    /// The object, living or lately dead, that has this value.
    #[inline(always)]
    pub fn find(&self, key: Key) -> Option<Found> {
        let version = self.version.load(Acquire);
        let found = self.find_unchecked(key);
        fence(Acquire);
        // An odd version never equals this.
        if self.version.load(Relaxed) == version & !1 {
            return found;
        }
        // Unpacked, so that the usual result need not pass through memory.
        let Found { id, note } = self.find_after_rebuild(key)?;
        Some(Found { id, note })
    }

    #[inline(always)]
    fn find_unchecked(&self, key: Key) -> Option<Found> {
        let slots = self.slots();
        probe(slots, key).ok().map(|at| slots[at].found())
    }

    #[cold]
    fn find_after_rebuild(&self, key: Key) -> Option<Found> {
        let _books = self.books.0.lock();
        self.find_unchecked(key)
    }

    /// The handle of each object, living or lately dead.
    pub fn values(&self) -> FxHashMap<Id, u64> {
        let _books = self.books.0.lock();
        let entries = self.slots().iter().map(|slot| (slot.found().id, slot.raw.load(Relaxed)));
        entries.filter(|entry| entry.1 != 0).collect()
    }

    pub fn set_note(&self, key: Key, note: u32) {
        let _books = self.books.0.lock();
        let slots = self.slots();
        if let Ok(at) = probe(slots, key) {
            slots[at].note.store(note, Relaxed);
        }
    }

    /// Gives a new object its id. If a living one has the same value, calls go on naming that one,
    /// and the new id is the first to be destroyed.
    pub fn create(&self, key: Key, owner: Owner, note: u32) -> Id {
        let books = &mut *self.books.0.lock();
        self.expect_successor(books, key);
        books.last_id += 1;
        let id = Id(books.last_id);
        // A pool's objects are never shared: an equal value means that the old one has gone.
        if matches!(owner, Owner::Scope(_)) && self.living(books, key, owner).is_some() {
            books.duplicates.entry(key).or_default().push(id);
        } else {
            self.put(books, key, owner, Found { id, note });
        }
        id
    }

    /// The id of a queue, a swapchain image or the like, which it gets when it is first returned.
    pub fn retrieve(&self, key: Key, owner: Owner) -> Id {
        let books = &mut *self.books.0.lock();
        self.living(books, key, owner).unwrap_or_else(|| {
            books.last_id += 1;
            let id = Id(books.last_id);
            self.put(books, key, owner, Found { id, note: 0 });
            id
        })
    }

    /// Ends an object. The note is 0 unless this ends the value's last use.
    pub fn destroy(&self, key: Key) -> Option<Found> {
        let books = &mut *self.books.0.lock();
        if !books.duplicates.is_empty()
            && let Some(id) = books.duplicates.get_mut(&key).and_then(Vec::pop)
        {
            books.duplicates.retain(|_, ids| !ids.is_empty());
            return Some(Found { id, note: 0 });
        }
        self.expect_successor(books, key);
        let slots = self.slots();
        let at = probe(slots, key).ok()?;
        let found = slots[at].found();
        slots[at].note.store(0, Relaxed);
        books.deaths += 1;
        slots[at].died.store(slots[at].life().died.unwrap_or(books.deaths), Relaxed);
        Some(found)
    }

    /// Drivers hand out evenly spaced values, whose slots are scattered and cold.
    #[inline]
    fn expect_successor(&self, books: &mut Books, key: Key) {
        let latest = &mut books.latest[key.kind as usize % 32];
        let step = key.raw.wrapping_sub(std::mem::replace(latest, key.raw));
        let (slots, next) = (self.slots(), Key { raw: key.raw.wrapping_add(step), ..key });
        prefetch::whole(&slots[next.home(slots.len())]);
    }

    /// Ends every object that `owner` has now.
    pub fn end_children(&self, owner: Owner) {
        let books = &mut *self.books.0.lock();
        books.deaths += 1;
        books.ended.insert(owner, (Id(books.last_id), books.deaths));
        if books.ended.len() > self.capacity() / 4 {
            self.rebuild(books);
        }
    }

    #[inline]
    fn living(&self, books: &Books, key: Key, owner: Owner) -> Option<Id> {
        let slots = self.slots();
        let at = probe(slots, key).ok()?;
        let (life, id) = (slots[at].life(), slots[at].found().id);
        (life.owner == owner && books.death(life, key, id).is_none()).then_some(id)
    }

    #[inline]
    fn put(&self, books: &mut Books, key: Key, owner: Owner, found: Found) {
        if books.occupied * 2 >= self.capacity() {
            self.rebuild(books);
        }
        let slots = self.slots();
        let at = probe(slots, key).unwrap_or_else(|free| {
            books.occupied += 1;
            free
        });
        slots[at].set(key, found, Life { owner, died: None });
    }

    /// Forgets the long dead, and grows if the rest would still crowd the table.
    #[cold]
    fn rebuild(&self, books: &mut Books) {
        let old = self.slots();
        let mut kept: Vec<(Key, Found, Life)> = Vec::with_capacity(books.occupied);
        for slot in old.iter().filter(|slot| slot.raw.load(Relaxed) != 0) {
            let life = slot.life();
            let key = Key { raw: slot.raw.load(Relaxed), kind: slot.kind.load(Relaxed) };
            kept.push((
                key,
                slot.found(),
                Life { died: books.death(life, key, slot.found().id), ..life },
            ));
        }
        // The living first, then the dead from the latest on.
        let count = kept.iter().filter(|entry| entry.2.died.is_none()).count() + TOMBSTONES;
        if count < kept.len() {
            kept.select_nth_unstable_by_key(count, |entry| {
                std::cmp::Reverse(entry.2.died.unwrap_or(u64::MAX))
            });
            kept.truncate(count);
        }
        self.version.fetch_add(1, Relaxed);
        fence(Release);
        if kept.len() * 3 > old.len() {
            self.switch_to((old.len() / FIRST_CAPACITY).ilog2() as usize + 1);
        } else {
            old.iter().for_each(|slot| slot.raw.store(0, Relaxed));
        }
        let slots = self.slots();
        books.occupied = kept.len();
        books.ended.clear();
        for (key, found, life) in kept {
            let (Ok(at) | Err(at)) = probe(slots, key);
            slots[at].set(key, found, life);
        }
        self.version.fetch_add(1, Release);
    }
}
