//! A module's words, split into instructions.

use std::ops::Range;

const MAGIC: u32 = 0x0723_0203;
const HEADER_WORDS: usize = 5;

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

/// The bytes of a literal string, without its terminator.
pub fn literal(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0).collect()
}

pub struct Instruction<'a> {
    pub opcode: u16,
    pub operands: &'a [u32],
    /// Where it lies among the module's words.
    pub words: Range<usize>,
}

/// Ends at the first damage. Something that is not SPIR-V has no instructions.
pub struct Instructions<'a> {
    words: &'a [u32],
    next: usize,
}

impl<'a> Instructions<'a> {
    pub fn new(words: &'a [u32]) -> Self {
        Self { words: if words.first() == Some(&MAGIC) { words } else { &[] }, next: HEADER_WORDS }
    }

    /// Whether a whole module has been read.
    pub fn is_finished(&self) -> bool {
        self.next == self.words.len()
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Instruction<'a>;

    fn next(&mut self) -> Option<Self::Item> {
        let first = *self.words.get(self.next)?;
        let words = self.next..self.next + (first >> 16) as usize;
        let operands = self.words.get(words.clone())?.get(1..)?;
        self.next = words.end;
        Some(Instruction { opcode: first as u16, operands, words })
    }
}
