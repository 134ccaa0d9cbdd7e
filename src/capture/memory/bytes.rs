//! Comparing bytes, and reading memory that the processor does not cache.

use std::ops::Range;

/// Calls `found` with each run of bytes in which two equally long slices differ. Runs that fewer
/// than `bridge` equal bytes separate are joined.
pub fn differing(a: &[u8], b: &[u8], bridge: usize, mut found: impl FnMut(Range<usize>)) {
    if a == b {
        return;
    }
    if bridge >= a.len() {
        let mut differences =
            a.iter().zip(b).enumerate().filter(|(_, (a, b))| a != b).map(|it| it.0);
        let first = differences.next().unwrap_or(0);
        return found(first..differences.next_back().unwrap_or(first) + 1);
    }
    let mut open: Option<Range<usize>> = None;
    let mut add = |run: Range<usize>| match &mut open {
        Some(last) if run.start - last.end < bridge.max(1) => last.end = run.end,
        _ => open.replace(run).into_iter().for_each(&mut found),
    };
    let ((a_words, a_rest), (b_words, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    for (index, (a_word, b_word)) in a_words.iter().zip(b_words).enumerate() {
        let (start, changed) =
            (index * 8, u64::from_le_bytes(*a_word) ^ u64::from_le_bytes(*b_word));
        if changed == 0 {
            continue;
        }
        if bridge >= 8 || !changed.to_le_bytes().contains(&0) {
            add(start + changed.trailing_zeros() as usize / 8
                ..start + 8 - changed.leading_zeros() as usize / 8);
        } else {
            (0..8)
                .filter(|byte| a_word[*byte] != b_word[*byte])
                .for_each(|byte| add(start + byte..start + byte + 1));
        }
    }
    let start = a.len() - a_rest.len();
    (0..a_rest.len())
        .filter(|byte| a_rest[*byte] != b_rest[*byte])
        .for_each(|byte| add(start + byte..start + byte + 1));
    open.into_iter().for_each(found);
}

/// Copies from memory that others may be writing, and that may be uncached.
///
/// # Safety
/// `from` points to as many readable bytes as `to` has.
pub unsafe fn read(from: *const u8, to: &mut [u8], cached: bool) {
    #[cfg(target_arch = "x86_64")]
    if !cached && is_x86_feature_detected!("sse4.1") {
        // SAFETY: the caller's promise, and the feature is there.
        return unsafe { read_streaming(from, to) };
    }
    let _ = cached;
    // SAFETY: the caller's promise.
    unsafe { from.copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
}

/// Streaming loads fetch a whole line of write-combined memory at once, where others fetch a word.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.1")]
unsafe fn read_streaming(from: *const u8, to: &mut [u8]) {
    use std::arch::x86_64::{_mm_mfence, _mm_storeu_si128, _mm_stream_load_si128};
    let (head, aligned) = to.split_at_mut(from.align_offset(16).min(to.len()));
    let (blocks, tail) = aligned.as_chunks_mut::<16>();
    // Streaming loads are not ordered with the read that showed the work complete.
    _mm_mfence();
    // SAFETY: the three parts cover the caller's bytes once, and the middle one is aligned.
    unsafe {
        from.copy_to_nonoverlapping(head.as_mut_ptr(), head.len());
        let mut from = from.add(head.len());
        for block in blocks {
            _mm_storeu_si128(block.as_mut_ptr().cast(), _mm_stream_load_si128(from.cast()));
            from = from.add(16);
        }
        from.copy_to_nonoverlapping(tail.as_mut_ptr(), tail.len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_agree_with_a_comparison_of_each_byte() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..3000 {
            let (size, odds, bridge) = (random.usize(..100), random.u8(1..), random.usize(..20));
            let changed: Vec<u8> = (0..size).map(|_| (random.u8(..) < odds).into()).collect();
            let mut expected: Vec<Range<usize>> = Vec::new();
            for at in (0..size).filter(|at| changed[*at] != 0) {
                match expected.last_mut() {
                    Some(last) if at - last.end < bridge.max(1) => last.end = at + 1,
                    _ => expected.push(at..at + 1),
                }
            }
            let mut runs = Vec::new();
            differing(&changed, &vec![0; size], bridge, |run| runs.push(run));
            assert_eq!(runs, expected);
        }
    }

    #[test]
    fn uncached_reads_copy_any_alignment() {
        let source: Vec<u8> = (0..100).collect();
        for (start, size) in (0..20).flat_map(|start| (0..80).map(move |size| (start, size))) {
            let mut copy = vec![0; size];
            // SAFETY: within `source`.
            unsafe { read(source[start..].as_ptr(), &mut copy, false) };
            assert_eq!(copy, source[start..start + size]);
        }
    }
}
