//! Changes that tend to stay readable, and to mean something absurd.

use fastrand::Rng;
use serde_json::Value;

const NUMBERS: [u64; 10] =
    [0, 1, 2, 64, 1 << 16, 1 << 31, u32::MAX as u64 - 1, u32::MAX as u64, 1 << 63, u64::MAX];

pub const TEXTS: [&str; 12] = [
    "",
    "0",
    "-1",
    "1e999",
    "4294967295",
    "0-18446744073709551615",
    "18446744073709551615,1",
    "4096.4096.4096",
    "*:*,?",
    "\u{1b}[2J\r\0",
    "</pre><script>",
    "größe 世界",
];

/// Overwrites a word or two, and keeps the length.
pub fn word(bytes: &mut [u8], rng: &mut Rng) {
    let Some(last) = (bytes.len() / 4).checked_sub(1) else { return };
    let [at, other] = [(); 2].map(|()| rng.usize(..=last) * 4);
    let word_at = |at: usize| u64::from(u32::from_le_bytes(*bytes[at..].first_chunk().unwrap()));
    let (value, size) = match rng.u8(..6) {
        0 => (word_at(at) ^ 1 << rng.u8(..32), 4),
        1 => (word_at(at).wrapping_add_signed(rng.i64(-4..=4)), 4),
        2 => (word_at(other), 4),
        3 => (rng.u64(..48), 4),
        _ => (rng.choice(NUMBERS).unwrap(), 4 << rng.u8(..2)),
    };
    bytes[at..].iter_mut().take(size).zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new);
}

/// Drops, repeats or moves an item.
pub fn order<T: Clone>(items: &mut Vec<T>, rng: &mut Rng) {
    let Some(last) = items.len().checked_sub(1) else { return };
    let [at, other] = [(); 2].map(|()| rng.usize(..=last));
    match rng.u8(..3) {
        0 => drop(items.remove(at)),
        1 => items.insert(other, items[at].clone()),
        _ => items.swap(at, other),
    }
}

/// Damage without regard to any structure.
pub fn raw(bytes: &mut Vec<u8>, rng: &mut Rng) {
    match rng.u8(..4) {
        0 => bytes.truncate(rng.usize(..=bytes.len())),
        1 => order(bytes, rng),
        _ => word(bytes, rng),
    }
}

/// Changes one value, mostly to another of its type.
pub fn json(value: &mut Value, rng: &mut Rng) {
    match value {
        _ if rng.u8(..50) == 0 => *value = Value::Null,
        Value::Array(items) if items.is_empty() || rng.u8(..4) == 0 => order(items, rng),
        Value::Array(items) => json(rng.choice(items.iter_mut()).unwrap(), rng),
        Value::Object(members) => {
            rng.choice(members.values_mut()).into_iter().for_each(|member| json(member, rng))
        }
        Value::String(text) => *text = rng.choice(TEXTS).unwrap().into(),
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(_) | Value::Null => *value = rng.choice(NUMBERS).unwrap().into(),
    }
}
