//! The ring and the handle table under loom, which tries the orders that threads and weak memory
//! allow. Their own source files are compiled here, against loom's atomics.

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::thread;
use vkwitness::{codec, prefetch, schema};

#[allow(dead_code, reason = "only the parts that threads share are checked")]
#[path = "../src/capture/handles.rs"]
mod handles;
#[allow(dead_code, reason = "only the parts that threads share are checked")]
#[path = "../src/capture/ring.rs"]
mod ring;

mod sync {
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn lock(&self) -> loom::sync::MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }
    }
}

fn check(model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(2), 100_000);
    builder.check(model);
}

const CAPACITY: usize = 128;

/// Bytes whose every use loom sees, sixteen to a cell.
struct Watched {
    positions: ring::Positions,
    bytes: std::cell::UnsafeCell<[u8; CAPACITY]>,
    cells: [UnsafeCell<()>; CAPACITY / 16],
}

impl Watched {
    fn cells(&self, offset: usize, size: usize) -> &[UnsafeCell<()>] {
        &self.cells[offset / 16..(offset + size).div_ceil(16)]
    }
}

impl ring::Storage for Watched {
    fn positions(&self) -> &ring::Positions {
        &self.positions
    }

    fn capacity(&self) -> u64 {
        CAPACITY as u64
    }

    unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        self.cells(offset, bytes.len()).iter().for_each(|cell| cell.with_mut(drop));
        // SAFETY: loom has just checked that nobody else uses these bytes.
        unsafe { self.bytes.get().cast::<u8>().add(offset).copy_from(bytes.as_ptr(), bytes.len()) };
    }

    unsafe fn read(&self, offset: usize, size: usize) -> &[u8] {
        self.cells(offset, size).iter().for_each(|cell| cell.with(drop));
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts(self.bytes.get().cast::<u8>().add(offset), size) }
    }
}

#[test]
fn the_two_sides_of_a_ring_never_touch_the_same_bytes() {
    // Two of them fill the ring, so the third needs padding and reuses the first one's bytes.
    const RECORDS: u8 = 3;
    check(|| {
        let storage = Watched {
            positions: Default::default(),
            bytes: [0; CAPACITY].into(),
            cells: Default::default(),
        };
        let ring = Arc::new(ring::Ring(storage));
        let shared = ring.clone();
        let producer = thread::spawn(move || {
            for number in 0..RECORDS {
                let tag = ring::Tag {
                    rank: number.into(),
                    kind: ring::Kind::Call,
                    spilled: false,
                    stack: 0,
                };
                // SAFETY: this is the only producer.
                while unsafe { shared.push(tag, &[number; 16], &[number; 16]) }.is_none() {
                    thread::yield_now();
                }
            }
        });
        let (mut tail, mut number) = (0, 0);
        while number < RECORDS {
            // SAFETY: `tail` is released only after the record was compared.
            let Some(record) = (unsafe { ring.read(tail, ring.head()) }) else {
                thread::yield_now();
                continue;
            };
            if record.tag.kind != ring::Kind::Padding {
                assert_eq!(record.bytes, [number; 32]);
                number += 1;
            }
            tail = record.end;
            ring.release(tail);
        }
        producer.join().unwrap();
    });
}

/// While `change` makes a tiny table rebuild itself, a living handle must keep its id.
fn find_during(change: fn(&handles::Table<4, 0>, handles::Key), final_capacity: usize) {
    let key = |raw| handles::Key::new(1, schema::HandleType::BUFFER, raw);
    check(move || {
        let table = Arc::new(handles::Table::<4, 0>::default());
        let id = table.create(key(1), handles::Owner::Scope(1), 0);
        let shared = table.clone();
        let writer = thread::spawn(move || (2..4).for_each(|raw| change(&shared, key(raw))));
        assert_eq!(table.find(key(1)).map(|found| found.id), Some(id));
        writer.join().unwrap();
        assert_eq!(table.capacity(), final_capacity);
    });
}

#[test]
fn a_handle_is_found_while_the_table_grows() {
    find_during(|table, key| _ = table.create(key, handles::Owner::Scope(1), 0), 8);
}

#[test]
fn a_handle_is_found_while_the_table_forgets_the_dead() {
    let create_and_destroy = |table: &handles::Table<4, 0>, key| {
        table.create(key, handles::Owner::Scope(1), 0);
        table.destroy(key);
    };
    find_during(create_and_destroy, 4);
}
