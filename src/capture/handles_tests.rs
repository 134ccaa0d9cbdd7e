//! The handle table against a plain map.

use super::handles::*;
use crate::codec::Id;
use crate::schema::HandleType;
use std::collections::HashMap;

const DEVICE: Owner = Owner::Scope(1);

fn key(raw: u64) -> Key {
    Key::new(1, HandleType::BUFFER, raw)
}

#[test]
fn agrees_with_a_map_while_growing_and_forgetting() {
    let (table, mut random) = (HandleTable::default(), fastrand::Rng::with_seed(1));
    let mut living: HashMap<u64, Id> = HashMap::new();
    let mut values = Vec::new();
    for _ in 0..200_000 {
        if values.len() < 3000 || random.bool() {
            let raw = random.u64(1..1 << 20) * 64;
            living.entry(raw).or_insert_with(|| {
                values.push(raw);
                table.create(key(raw), DEVICE, 0)
            });
        } else {
            let raw = values.swap_remove(random.usize(..values.len()));
            let id = living.remove(&raw);
            assert_eq!(table.destroy(key(raw)).map(|found| found.id), id);
            assert_eq!(table.find(key(raw)).map(|found| found.id), id, "the dead keep their id");
        }
    }
    assert!(living.iter().all(|(raw, id)| table.find(key(*raw)).unwrap().id == *id));
    assert!(table.capacity() <= 128 << 10);
}

#[test]
fn a_value_handed_out_twice_lives_until_its_second_destroy() {
    let table = HandleTable::default();
    let (first, second) = (table.create(key(7), DEVICE, 1), table.create(key(7), DEVICE, 1));
    assert_eq!(table.destroy(key(7)), Some(Found { id: second, note: 0 }));
    assert_eq!(table.find(key(7)).unwrap().id, first);
    assert_eq!(table.destroy(key(7)), Some(Found { id: first, note: 1 }));
    assert!(table.create(key(7), DEVICE, 0) > second);
    assert!(table.find(key(7)).unwrap().id > second);
}

#[test]
fn children_of_reset_pools_do_not_pile_up() {
    let (table, pool) = (HandleTable::default(), Owner::Object(Id(1)));
    for raw in 1..300_000 {
        table.create(key(raw), pool, 0);
        if raw % 1000 == 0 {
            table.end_children(pool);
        }
    }
    assert!(table.capacity() <= 64 << 10);
    assert!(table.find(key(299_999)).is_some());
}

#[test]
fn a_retrieved_handle_keeps_its_id_until_its_owner_ends() {
    let (table, swapchain) = (HandleTable::default(), Owner::Object(Id(1)));
    let id = table.retrieve(key(5), swapchain);
    assert_eq!(table.retrieve(key(5), swapchain), id);
    table.end_children(swapchain);
    assert_ne!(table.retrieve(key(5), swapchain), id);
}

#[test]
fn readers_never_miss_a_living_handle_during_rebuilds() {
    let table = HandleTable::default();
    let id = table.create(key(u64::MAX), DEVICE, 0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for raw in 1..150_000 {
                table.create(key(raw), DEVICE, 0);
                table.destroy(key(raw));
            }
        });
        while !writer.is_finished() {
            assert_eq!(table.find(key(u64::MAX)).unwrap().id, id);
        }
    });
}
